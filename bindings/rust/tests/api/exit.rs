//! A scope keeps its promise while another thread ends the process.

use gpuferry::Context;
use std::os::raw::c_int;
use std::process::{exit, Command};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

extern "C" {
    fn atexit(handler: extern "C" fn()) -> c_int;
}

static FREED: AtomicBool = AtomicBool::new(false);

/// It is registered first, so it runs after the library has stopped.
extern "C" fn wait_for_the_scope() {
    crate::eventually(|| FREED.load(SeqCst));
}

/// The scope syncs once exit has begun, while a long copy is under way.
fn exit_during_a_scope() -> ! {
    const SIZE: usize = 256 << 20;
    assert_eq!(unsafe { atexit(wait_for_the_scope) }, 0);
    let (tell, queued) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let ctx = Context::new("host").unwrap();
        let (stream, buffer, mut got) =
            (ctx.stream().unwrap(), ctx.alloc::<u8>(SIZE).unwrap(), vec![0; SIZE]);
        stream.fill(&buffer, 1).and_then(|()| stream.sync()).unwrap();
        let start = got.as_ptr();
        let written =
            || (0..SIZE).step_by(1 << 20).filter(|&at| unsafe { start.add(at).read_volatile() } == 1).count();
        let _ = stream.scope(|scope| {
            scope.read(&mut got, &buffer)?;
            crate::eventually(|| written() > 0);
            tell.send(()).unwrap();
            crate::eventually(|| stream.pending().is_err()); // The library has stopped.
            Ok(())
        });
        let first = written();
        std::thread::sleep(std::time::Duration::from_millis(100));
        let second = written();
        drop(got);
        eprintln!("written after the scope: {}", second - first);
        FREED.store(true, SeqCst);
    });
    queued.recv().unwrap();
    exit(0)
}

#[test]
fn a_scope_outlasts_its_work_during_exit() {
    if std::env::var_os("FERRY_TEST_CHILD").is_some() {
        exit_during_a_scope();
    }
    let child = Command::new(std::env::current_exe().unwrap())
        .args(["--nocapture", "a_scope_outlasts_its_work_during_exit"])
        .env("FERRY_TEST_CHILD", "1")
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&child.stderr);
    assert!(
        child.status.success() && said.contains("written after the scope: 0\n"),
        "{}: {said}",
        child.status
    );
}
