//! Each drill in config/findings fails for its own reason, and passes on the releases that are fine.

use super::*;

/// Runs the drill with one text in it replaced.
fn run_finding(desk: &Desk, name: &str, (old, new): (&str, &str)) -> Process {
    let folder = desk.path("findings");
    succeed(Command::new("cp").arg("-r").arg(format!("{ROOT}/config/findings")).arg(&folder));
    let drill = fs::read_to_string(folder.join(format!("{name}.yaml"))).unwrap();
    assert!(drill.contains(old), "{name} has no {old}");
    desk.write("findings/drill.yaml", drill.replace(old, new));
    let has_hold = drill.contains("\n  hold:");
    let mut drill = desk.start("run findings/drill.yaml --out out");
    // One wait is not long enough for the whole of every drill.
    drill.records(1, "checksBegan");
    if has_hold {
        drill.records(2, "requested");
    }
    drill
}

const AS_IT_IS: (&str, &str) = ("kind: Drill", "kind: Drill");

/// Returns the messages of all the checks that failed.
#[track_caller]
fn fails(name: &str, edit: (&str, &str), check: &str, words: &str) -> String {
    let desk = Desk::new();
    let mut drill = run_finding(&desk, name, edit);
    drill.exits(1);
    let round = drill.round();
    let own = items(&round["checks"]).iter().find(|result| result["id"] == check).unwrap();
    assert_eq!(own["result"], "fail");
    assert_says(text(&own["message"]), &[words]);
    desk.assert_no_lab_is_left();
    drill.failures()
}

#[track_caller]
fn passes(name: &str, edit: (&str, &str)) {
    run_finding(&Desk::new(), name, edit).exits(0);
}

macro_rules! findings {
    ($($name:ident: $body:block)*) => {$(
        #[test]
        #[ignore = "needs a control plane"]
        fn $name() $body
    )*};
}

findings! {
    k1: {
        fails("k1", AS_IT_IS, "no-needless-restarts", "the pods of StatefulSet/default/db were replaced");
        passes("k1", ("to: 1.34.0", "to: 1.34.3"));
    }
    k2: {
        fails("k2", AS_IT_IS, "objects-are-writable", "exists in both matchLabelKeys and labelSelector");
        passes("k2", ("emulate: false", "emulate: true"));
    }
    h2: {
        fails("h2", AS_IT_IS, "state-is-restored", "Service/default/dns differs in spec.ports");
        passes("h2", ("helm: 3.19.0", "helm: 4.2.0"));
    }
}

mod slow {
    use std::process::{Child, Stdio};

    use super::*;

    /// Holds a WAL open beside the lab's folder, as another lab's etcd does. It ends when its input closes.
    fn start_other_etcd(desk: &Desk) -> Child {
        let wal = "tmp/other-lab/master-0/member/wal/0.wal";
        desk.write(wal, "");
        let wal = fs::File::create(desk.path(wal)).unwrap();
        Command::new("cat").stdin(Stdio::piped()).stdout(wal).spawn().unwrap()
    }

    /// Without its hold, k1 leaves the new controller manager only the upgrade itself to act in.
    #[track_caller]
    fn k1_without_hold_fails(flag: &str, check: &str, words: &str) {
        let old = "  timeout: 3m\n  settle: 5s\n  settleTimeout: 1m\n\nrollback:\n  at: 100%\n  hold: 5s\n";
        let flags = format!("    flags: {{kube-controller-manager: [{flag}]}}\n");
        fails("k1", (old, &(flags + &old.replace("  hold: 5s\n", ""))), check, words);
    }

    findings! {
        k1_is_found_without_a_hold_however_the_leader_is_elected: {
            for flag in ["--leader-elect=true", "--leader-elect=false"] {
                k1_without_hold_fails(flag, "no-needless-restarts", "StatefulSet/default/db");
            }
        }
        a_controller_manager_that_exits_after_each_election_fails_the_upgrade: {
            k1_without_hold_fails("--cluster-signing-cert-file=missing.crt", "completed", "keeps exiting");
        }
        k3: { fails("k3", AS_IT_IS, "canaries-survive", "Unsupported value: \"PreferSameZone\""); }
        k4: { fails("k4", AS_IT_IS, "state-is-restored", "ResourceClaim objects can no longer be read"); }
        k5: { fails("k5", AS_IT_IS, "canaries-survive", "securityContext.appArmorProfile"); }
        k6: { fails("k6", AS_IT_IS, "no-needless-restarts", "the rollback: the pods of StatefulSet/upheaval-canaries/db-"); }
        k7: { fails("k7", AS_IT_IS, "canaries-survive", "\"VolumeAttributesClass\": unsupported scope"); }
        h1: {
            for edit in [AS_IT_IS, ("helm: 4.2.0", "helm: 3.19.0")] {
                fails("h1", edit, "state-is-restored", "Secret/default/settings differs in data.feature");
            }
        }
        h3: {
            for edit in [AS_IT_IS, ("helm: 3.19.0", "helm: 4.1.3")] {
                fails("h3", edit, "undone", "with the name \"kept\"");
            }
            passes("h3", ("helm: 3.19.0", "helm: 4.2.0"));
        }
        h4: {
            fails("h4", AS_IT_IS, "completed", "spec.strategy.rollingUpdate: Forbidden");
            passes("h4", ("helm: 4.2.0", "helm: 3.19.0"));
        }
        h5: { fails("h5", AS_IT_IS, "completed", "status.storedVersions"); }
        h6: {
            fails("h6", AS_IT_IS, "state-is-restored", "from helm (Apply) to helm (Update)");
            passes("h6", ("helm: 4.0.0", "helm: 4.2.0"));
        }
        h7: { fails("h7", AS_IT_IS, "capacity-is-kept", "Deployment/default/api"); }
        h8: { fails("h8", AS_IT_IS, "rollback-unaided", "blocks its StatefulSet"); }
        h9: { fails("h9", AS_IT_IS, "state-is-restored", "PersistentVolumeClaim/default/data was deleted and made anew"); }
        e1: {
            let desk = Desk::new();
            let mut other = start_other_etcd(&desk);
            let mut drill = run_finding(&desk, "e1", AS_IT_IS);
            drill.exits(1);
            assert_eq!(other.try_wait().unwrap(), None, "the fault hit another lab's etcd");
            other.wait().unwrap();
            // The first write that is lost may be the renewal of our Lease, which ends the drill.
            let signs = ["an acknowledged write was lost", "older than our last renewal"];
            assert!(signs.iter().any(|sign| drill.failures().contains(sign)), "{}", drill.failures());
            passes("e1", ("etcd: 3.4.16", &format!("etcd: {}", tools_with("etcd@debian").display())));
        }
        e2: {
            let failures = fails("e2", AS_IT_IS, "completed", "cannot be downgraded");
            assert!(!failures.contains("the upgrade to"), "only the rollback is broken: {failures}");
        }
    }
}
