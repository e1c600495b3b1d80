//! What is refused before a lab starts, and where its programs come from. No server runs.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use sha2::{Digest, Sha256};

use crate::harness::parse;
use crate::place::Place;

const UPGRADE: &str = "name: test\nupgrade: {kubernetes: {to: 1.34.3}}\n";

#[test]
fn a_slip_in_the_lab_section_is_named_with_its_fix() {
    for (section, said) in [
        ("{kubernetes: 1.33}", "write all three numbers"),
        ("{kubernetes: 1.30}", "`1.30` is not a full version"),
        ("{masters: 2}", "write 1, 3 or 5"),
        ("{workers: 201}", "from 0 to 200"),
        ("{flags: {apiserver: [--v=2]}}", "did you mean `kube-apiserver`"),
        (
            "{flags: {kube-apiserver: [--feature-gates=A=true,B=true]}}",
            "quote one that has a comma",
        ),
        ("{flags: {kube-apiserver: [--bind_address=0.0.0.0]}}", "stays on loopback"),
        ("{setup: [helm, install]}", "a command is a list"),
        ("{programs: {'a b': [./x]}}", "lab.programs.a b"),
        ("{load: [missing.yaml]}", "`missing.yaml` does not exist"),
    ] {
        let error = parse(&format!("{UPGRADE}lab: {section}")).unwrap_err().to_string();
        assert!(error.contains(said), "{section}: {error}");
    }
    assert!(parse(UPGRADE).unwrap_err().to_string().contains("add `lab:` or give --lab"));
}

#[test]
fn an_empty_section_is_the_default_lab_and_nothing_of_another_cluster_applies_in_it() {
    let default = parse(&format!("{UPGRADE}lab: {{kubernetes: v1.33.4, masters: 3}}")).unwrap();
    assert_eq!(parse(&format!("{UPGRADE}lab:\n")).unwrap(), default);
    let other = "cluster: {id: 63b6be3f-76f3-4e07-87fe-152760eeadd5}\nreset: {run: [./rebuild]}\n";
    assert_eq!(parse(&format!("{UPGRADE}{other}lab:\n")).unwrap(), default);
}

#[test]
fn what_cannot_go_with_a_lab_is_exit_2_and_writes_nothing() {
    let place = Place::with(&format!("{UPGRADE}lab:\n"));
    place.write(
        "old.yaml",
        "name: t\nlab: {kubernetes: 1.30.3}\nupgrade: {kubernetes: {to: 1.31.4, emulate: true}}",
    );
    place.write("used/kubeconfig", "mine");
    for (line, said) in [
        ("run drill.yaml --kubeconfig x", "remove --kubeconfig and --context"),
        ("run --lab --context x", "or remove --lab"),
        ("run drill.yaml --simulate", "runs only in a lab"),
        ("run --lab --simulate", "cannot be used with"),
        ("run old.yaml", "1.31.4 cannot emulate 1.30.3"),
        ("lab start --dir used", "is not a lab's"),
        ("lab stop --dir used", "holds no lab"),
    ] {
        let (code, _, error) = place.run(line);
        assert!(code == 2 && error.contains(said), "{line}: {code} {error}");
    }
    assert_eq!(place.text("used/kubeconfig"), "mine");
    assert!(!place.0.path().join("upheaval-out").exists());
}

/// Serves these files on loopback, and returns its URL.
fn mirror(files: BTreeMap<String, Vec<u8>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut caller in listener.incoming().flatten() {
            let head = Vec::from_iter(
                BufReader::new(&caller)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty()),
            );
            let file = files.get(&head[0].split(' ').nth(1).unwrap()[1..]);
            let (status, body) = file.map_or(("404 Not Found", &[][..]), |body| ("200 OK", body));
            write!(
                caller,
                "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                body.len()
            )
            .unwrap();
            caller.write_all(body).unwrap();
        }
    });
    url
}

/// Releases laid out as the projects publish them. Each program only complains.
fn releases() -> BTreeMap<String, Vec<u8>> {
    let program = b"#!/bin/sh\necho 'Error: this is no real server' >&2\nexit 1\n";
    let checksum = |bytes: &[u8]| format!("{:x}", Sha256::digest(bytes));
    let cpu = upheaval::lab::binaries::ARCHITECTURE;
    let mut files = BTreeMap::new();
    for name in ["kube-apiserver", "kube-controller-manager", "kube-scheduler"] {
        for (version, published) in [("1.33.4", checksum(program)), ("1.33.5", checksum(b"other"))]
        {
            let path = format!("dl.k8s.io/release/v{version}/bin/linux/{cpu}/{name}");
            files.insert(format!("{path}.sha256"), published.into());
            files.insert(path, program.to_vec());
        }
    }
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), <_>::default()));
    let mut header = tar::Header::new_gnu();
    header.set_size(program.len() as u64);
    archive
        .append_data(&mut header, format!("etcd-v3.4.16-linux-{cpu}/etcd"), &program[..])
        .unwrap();
    let archive = archive.into_inner().unwrap().finish().unwrap();
    let (site, name) = (
        "github.com/etcd-io/etcd/releases/download/v3.4.16",
        format!("etcd-v3.4.16-linux-{cpu}.tar.gz"),
    );
    let sums = format!(
        "{}  etcd-v3.4.16-darwin-amd64.zip\n{}  {name}\n",
        checksum(b""),
        checksum(&archive)
    );
    files.insert(format!("{site}/SHA256SUMS"), sums.into());
    files.insert(format!("{site}/{name}"), archive);
    files
}

#[test]
fn without_micromamba_releases_are_downloaded_checked_and_cached() {
    let place = Place::with("");
    let start = |version: &str, mirror: &str| {
        place.write("lab.yaml", &format!("lab: {{kubernetes: {version}, masters: 1}}"));
        let mut command = place.command("lab start lab.yaml --dir lab");
        command.env("XDG_CACHE_HOME", place.0.path()).env("UPHEAVAL_RELEASE_MIRROR", mirror);
        let output = command.output().unwrap();
        assert_eq!(output.status.code(), Some(3));
        String::from_utf8(output.stderr).unwrap()
    };
    let is_cached = |name: &str| place.0.path().join("upheaval/releases").join(name).exists();
    let full = mirror(releases());
    for (version, said) in [
        ("1.33.5", "which is not the published one"),
        ("1.99.0", "Kubernetes 1.99.0 is not available"),
        ("1.33.4", "etcd 3.4.16 keeps exiting on master-0: Error: this is no real server"),
    ] {
        let error = start(version, &full);
        assert!(error.contains(said), "{error}");
        assert_eq!(is_cached(&format!("kubernetes-server-{version}")), version == "1.33.4");
    }
    assert!(start("1.33.4", &mirror(BTreeMap::new())).contains("keeps exiting"));
    assert!(start("./lab", &full).contains("has no executable kube-apiserver"));
}
