//! Which fields of a pod template a rollback may leave.

use upheaval::cluster::objects::RolloutTrigger;

#[test]
fn a_setting_is_not_taken_for_a_field_that_only_makes_new_pods() {
    for (name, is_trigger) in [
        ("kubectl.kubernetes.io/restartedAt", true),
        ("reloader.stakater.com/last-reloaded-from", true),
        ("checksum/config", true),
        ("reloader.stakater.com/auto", false),
        ("example.com/restart-policy", false),
    ] {
        assert_eq!(RolloutTrigger::from_metadata(name, "yes").is_some(), is_trigger, "{name}");
    }
    for (name, is_trigger) in
        [("STAKATER_APP_SECRET", true), ("CONFIG_HASH", true), ("GIT_HASH", false)]
    {
        assert_eq!(RolloutTrigger::from_variable(name).is_some(), is_trigger, "{name}");
    }
}
