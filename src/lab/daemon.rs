//! The lab's own process. It ends, with all its descendants, when whoever started it does.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsFd;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::StreamExt;
use rustix::process::{self, Pid, Signal, WaitOptions};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tokio::net::{UnixListener, UnixStream};

use super::control::{self, Lifetime};
use super::folder::{FOLDER_VARIABLE, LabFolder};
use super::process::{CHILD_FLAG, exec_tied, signal};
use super::protocol::{CONTROL_SOCKET, Channel, Reply, Request, StartOrder, send_request};
use super::{LabResult, cannot, startup};
use crate::common::{process_table, redact};

pub const DAEMON_FLAG: &str = "--lab-daemon";
/// Followed by `upgraded` or `original`, it moves the lab that `UPHEAVAL_LAB` names.
pub const MOVE_FLAG: &str = "--lab-move";

/// Runs one of the commands by which the lab starts this program again. `None` for any other.
pub fn run_internal_command(arguments: &[OsString]) -> Option<LabResult> {
    let runtime = || {
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(cannot("start"))
    };
    Some(match arguments {
        [flag, lab, program, arguments @ ..] if flag == CHILD_FLAG => Err(format!(
            "cannot start {}: {}",
            program.display(),
            exec_tied(lab, program, arguments)
        )),
        [flag] if flag == DAEMON_FLAG => {
            runtime().and_then(|runtime| runtime.block_on(run_daemon()))
        }
        [flag, release] if flag == MOVE_FLAG => runtime().and_then(|runtime| {
            let folder =
                LabFolder::at(std::env::var_os(FOLDER_VARIABLE).unwrap_or_default().as_ref())?;
            let request = Request::Move { to_upgraded: release == "upgraded" };
            runtime.block_on(send_request(&folder, &request, |note| println!("{note}")))
        }),
        _ => return None,
    })
}

async fn run_daemon() -> LabResult {
    // Out of the reach of Ctrl-C, and of a signal to the starter's group, so that it can clean up after them.
    process::setsid().map_err(cannot("start a session"))?;
    // What a program leaves behind becomes our child.
    process::set_child_subreaper(Some(process::getpid())).map_err(cannot("adopt orphans"))?;
    let mut signals = signal_hook_tokio::Signals::new([SIGTERM, SIGINT, SIGHUP])
        .map_err(cannot("catch signals"))?;
    redact::remember_environment();
    let socket = || {
        let socket =
            std::os::unix::net::UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
        socket.set_nonblocking(true)?;
        UnixStream::from_std(socket)
    };
    let mut starter = Channel::new(socket().map_err(cannot("read standard input"))?);
    let order: StartOrder = starter.receive().await.ok_or("no lab was described")?;
    let folder = order.folder.clone();
    let _lock = match folder.claim() {
        Ok(lock) => lock,
        Err(refusal) => return starter.send(&Reply::Done(Err(refusal))).await,
    };

    let lifetime = &*Box::leak(Box::<Lifetime>::default());
    let serve = async {
        tokio::select! {
            outcome = start(order, lifetime) => starter.send(&Reply::Done(outcome)).await.ok()?,
            _ = starter.receive::<Request>() => return None,
        };
        starter.receive::<Request>().await;
        lifetime.is_detached.load(Ordering::SeqCst).then_some(())?;
        std::future::pending::<Option<()>>().await
    };
    tokio::select! {
        _ = serve => {}
        _ = signals.next() => {}
        () = lifetime.end.cancelled() => {}
    }
    end_all_descendants();
    folder.remove_if_temporary();
    // The tasks are never run again, and must not signal the IDs that their children had.
    std::process::exit(0)
}

async fn start(StartOrder { spec, folder }: StartOrder, lifetime: &'static Lifetime) -> LabResult {
    std::env::set_current_dir(folder.private()).map_err(cannot("enter the lab's folder"))?;
    let log = File::create(folder.log(&["lab"])).map_err(cannot("make the lab's log"))?;
    tracing_subscriber::fmt().with_writer(log).with_ansi(false).with_target(false).init();
    let listener = UnixListener::bind(CONTROL_SOCKET).map_err(cannot("make a socket"))?;
    let cluster = startup::start(spec, folder).await?;
    tokio::spawn(control::serve(cluster, lifetime, listener));
    Ok(())
}

/// A child's own children become ours when it dies, so this goes on until there is none.
fn end_all_descendants() {
    loop {
        let children = process_table::children_of(process::getpid().as_raw_pid());
        children
            .filter_map(|child| Pid::from_raw(child.pid))
            .for_each(|child| signal(child, Signal::KILL));
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            Ok(None) => std::thread::sleep(Duration::from_millis(10)),
            Err(_) => return,
        }
    }
}
