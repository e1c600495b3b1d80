//! The `reboots` section.

use std::{collections::BTreeSet, time::Duration};

use super::{
    ModeChoice, RebootMode, Reboots, Subject,
    error::{Problem, closest},
    field::{Field, Section},
    keys, names, selector,
    time::{show, span, timeout},
    upgrade::component,
    values::{choice, switch, whole},
};

const START_TIMEOUT: Duration = Duration::from_secs(60);
const PLACEHOLDERS: [&str; 2] = ["node", "mode"];

pub(super) fn read(section: &Section, subject: &Subject) -> Result<Reboots, Problem> {
    let recovery_timeout = section.value("recoveryTimeout", timeout)?;
    let start_timeout = section
        .optional("startTimeout", timeout)?
        .unwrap_or(START_TIMEOUT.min(recovery_timeout / 2));
    if start_timeout >= recovery_timeout {
        return Err(section.refuse(
            "startTimeout",
            "a reboot could start after it has been given up on",
            format!("make it shorter than `recoveryTimeout`, which is {}", show(recovery_timeout)),
        ));
    }
    if section.get("command").is_some() && section.get("image").is_some() {
        let cause = "with `command` there is no pod to run this image";
        return Err(section.refuse("image", cause, "remove `image` or `command`"));
    }
    let during = section.get("during").map(|field| field.one_or_more()).transpose()?;
    let during = during.iter().flatten().map(|field| field.parse(|name| component(name, subject)));
    let modes = [
        ModeChoice::Always(RebootMode::Graceful),
        ModeChoice::Always(RebootMode::Force),
        ModeChoice::Mixed,
    ];
    Ok(Reboots {
        mode: section.value("mode", |text| choice(text, keys::MODES, modes))?,
        delay: section.value("delay", span)?,
        cooldown: section.value("cooldown", span)?,
        start_timeout,
        recovery_timeout,
        image: section.optional("image", names::image)?,
        namespace: section.value("namespace", names::dns_label)?,
        selector: section.optional("selector", selector::parse)?.flatten(),
        during: Vec::from_iter(during.collect::<Result<BTreeSet<_>, _>>()?),
        max: section.optional("max", |text| whole(text, 1..=u32::MAX))?,
        allow_quorum_loss: section.value("allowQuorumLoss", switch)?,
        command: section.get("command").map(|field| command(&field)).transpose()?,
    })
}

fn command(field: &Field) -> Result<Vec<String>, Problem> {
    const EXAMPLE: &str = "list the program and each argument, like [my-bmc, reset, \"{node}\"]";
    let items = field.list().map_err(|_| field.refuse("no shell splits this command", EXAMPLE))?;
    let mut words = Vec::new();
    for item in &items {
        let word = item.verbatim()?;
        if word.contains('\0') {
            return Err(item.refuse("no program can be given a NUL character", "remove it"));
        }
        if let Some(name) = stray_placeholder(word) {
            let fix = match closest(name.trim(), PLACEHOLDERS) {
                Some(meant) => format!("did you mean `{{{meant}}}`, with nothing else around it?"),
                None => "only {node} and {mode} are filled in".into(),
            };
            return Err(item.refuse(format!("unknown placeholder around `{name}`"), fix));
        }
        words.push(word.to_owned());
    }
    if words.first().is_none_or(|program| program.trim().is_empty()) {
        return Err(field.refuse("no program is named", EXAMPLE));
    }
    if !words.iter().any(|word| word.contains("{node}")) {
        let cause = "without {node}, the command cannot know which node to reboot";
        return Err(field.refuse(cause, EXAMPLE));
    }
    Ok(words)
}

/// The inside of braces that look meant as a placeholder but would not be filled in as meant.
/// JSON, a shell's `${NAME}` and curl's `%{name}` are left alone.
fn stray_placeholder(word: &str) -> Option<&str> {
    let pieces = || word.split('{');
    pieces().zip(pieces().skip(1)).enumerate().find_map(|(i, (before, after))| {
        let (name, rest) = after.split_once('}')?;
        let stray = if PLACEHOLDERS.contains(&name) {
            before.ends_with('$') || (i > 0 && before.is_empty() && rest.starts_with('}'))
        } else {
            let is_name = name.starts_with(char::is_alphabetic) && names::is_word(name, "-_", 63);
            PLACEHOLDERS.contains(&name.trim()) || (is_name && !before.ends_with(['$', '%']))
        };
        stray.then_some(name)
    })
}
