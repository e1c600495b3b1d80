//! Each guide opens with an example, and these tests run it as a reader would, in an empty folder.

use super::*;

/// The language and the text of each code block before the guide's first section.
fn opening_blocks(guide: &str) -> Vec<(String, String)> {
    let page = fs::read_to_string(format!("{ROOT}/docs/{guide}.md")).unwrap();
    let opening = page.split("\n## ").next().unwrap();
    let blocks = opening.split("```").skip(1).step_by(2);
    let blocks = blocks.map(|block| block.split_once('\n').unwrap());
    blocks.map(|(language, text)| (language.to_owned(), text.to_owned())).collect()
}

/// A command must succeed, unless its comment begins with another exit code.
fn checked_command(line: &str) -> String {
    match line.split_once("# exits ") {
        Some((command, code)) => {
            format!("code=0; {command} || code=$?; test $code = {}\n", &code[..1])
        }
        None => format!("{line}\n"),
    }
}

/// A YAML block is saved under the name in its first line. A `text` block is output that must appear.
fn run_opening_example(guide: &str) {
    // If the example starts a lab and then fails, this ends the lab.
    let desk = Started(Desk::new());
    let mut script = String::new();
    let mut expected = Vec::new();
    for (language, text) in opening_blocks(guide) {
        match &*language {
            "yaml" => desk.write(text.lines().next().unwrap().strip_prefix("# ").unwrap(), &text),
            "sh" => script.extend(text.lines().map(checked_command)),
            _ => expected.extend(text.lines().map(str::to_owned)),
        }
    }
    assert_says(&script, &["upheaval "]);
    let installed = Path::new(BINARY).parent().unwrap().display();
    let path = format!("{installed}:{}:{}", desk.tools.display(), std::env::var("PATH").unwrap());
    let ran = Command::new("timeout")
        .args(["600", "bash", "-euxo", "pipefail", "-c", &format!("exec 2>&1\n{script}")])
        .current_dir(&desk.folder)
        .env("PATH", path)
        .env("TMPDIR", desk.path("tmp"))
        .env("KUBECONFIG", "/nonexistent")
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&ran.stdout);
    assert!(ran.status.success(), "{said}");
    assert_says(&said, &Vec::from_iter(expected.iter().map(String::as_str)));
    desk.assert_no_lab_is_left();
}

macro_rules! guides {
    ($($name:ident)*) => {$(
        #[test]
        #[ignore = "needs a control plane"]
        fn $name() {
            run_opening_example(&stringify!($name).replace('_', "-"));
        }
    )*};
}

guides! { helm openshift openshift_tests replay soak trends }

/// `drills` runs that example, and .ci/action-check runs the one in docs/ci.md.
#[test]
fn the_guide_to_operators_shows_the_whole_drill_of_the_example() {
    let drill = fs::read_to_string(format!("{ROOT}/examples/operator/drill.yaml")).unwrap();
    let blocks = opening_blocks("operators");
    let (_, shown) = blocks.iter().find(|(language, _)| language == "yaml").unwrap();
    assert_eq!(shown.split_once("\nname:").unwrap().1, drill.split_once("\nname:").unwrap().1);
}

mod slow {
    use super::*;

    guides! { canaries checks commands faults first_drill hold kubernetes lab patch rehearse workloads }
}
