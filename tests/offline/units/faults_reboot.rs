//! Tests of src/faults/reboot.

use upheaval::effect::Effect;
use upheaval::faults::node_pod::FaultOrder;
use upheaval::state::FaultIntent;

use crate::harness::drill;

#[tokio::test]
async fn a_node_name_stays_one_argument() {
    let drill =
        drill("upgrade: {to: 4.20.2}\nreboots: {command: [printf, '[%s]', '{node}', '--{mode}']}");
    let intent =
        FaultIntent { node: "a b;$(c){mode}".into(), mode: "force".into(), ..<_>::default() };
    let order = FaultOrder {
        intent: &intent,
        image: "",
        expires: <_>::default(),
        schedule: &drill.faults[0].schedule,
        snapshot: &<_>::default(),
    };
    let Effect::RunProgram { arguments, limit } = drill.faults[0].action.effect(order) else {
        panic!("a command is a program")
    };
    let ended = upheaval::program::run(&arguments, limit, std::future::pending()).await.unwrap();
    assert_eq!(
        (ended.status.as_str(), ended.output.as_str()),
        ("exit status: 0", "[a b;$(c){mode}][--force]")
    );
}
