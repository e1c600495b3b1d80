//! Tests of src/faults/reboot.

use upheaval::cluster::effect::Effect;
use upheaval::faults::node_pod::FaultStartOrder;
use upheaval::journal::FaultIntent;

use crate::harness::drill;

#[test]
fn a_node_name_stays_one_argument() {
    let drill =
        drill("upgrade: {to: 4.20.2}\nreboots: {command: [printf, '[%s]', '{node}', '--{mode}']}");
    let intent =
        FaultIntent { node: "a b;$(c){mode}".into(), mode: "force".into(), ..<_>::default() };
    let order = FaultStartOrder {
        intent: &intent,
        image: "",
        expires: <_>::default(),
        schedule: &drill.faults[0].schedule,
        snapshot: &<_>::default(),
    };
    let Effect::RunProgram { arguments, .. } = drill.faults[0].action.start_effect(order) else {
        panic!("a command is a program")
    };
    assert_eq!(arguments, ["printf", "[%s]", "a b;$(c){mode}", "--force"]);
}
