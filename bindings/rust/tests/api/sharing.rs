use crate::{assert_fails, on_each_device};
use gpuferry::{Context, ErrorKind, Ticket};
use std::io::{Read, Write};
use std::process::{Command, Stdio};

#[test]
#[ignore = "another test runs it, as its second process"]
fn importer() {
    let mut ticket = Ticket([0; 256]);
    std::io::stdin().read_exact(&mut ticket.0).unwrap();
    let buffer = ticket.import::<i32>(None).unwrap();
    assert_eq!(buffer.to_vec().unwrap(), [7, 7]);
    buffer.write(&[8, 9]).unwrap();
}

#[test]
fn another_process_reads_and_writes_a_slice() {
    on_each_device(|ctx, stream| {
        let buffer = if ctx.device()?.driver == "opencl" {
            assert_fails(ctx.alloc_shareable::<i32>(4), ErrorKind::Unsupported, "PINNED");
            ctx.pinned_shareable::<i32>(4)?
        } else {
            ctx.alloc_shareable(4)?
        };
        stream.fill(&buffer, 7)?;
        let ticket = buffer.slice(1..3)?.export()?;
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args(["--ignored", "--exact", "sharing::importer"])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(&ticket.0).unwrap();
        assert!(child.wait().unwrap().success());
        assert_eq!(buffer.to_vec()?, [7, 8, 9, 7]);
        drop(buffer);
        assert_fails(ticket.import::<i32>(None), ErrorKind::Invalid, "stale");
        Ok(())
    });
}

#[test]
fn a_ticket_must_hold_whole_elements() {
    let buffer = Context::new("host").unwrap().alloc_shareable::<u8>(6).unwrap();
    let ticket = buffer.export().unwrap();
    assert_eq!(ticket.import::<u16>(None).unwrap().len(), 3);
    assert_fails(ticket.import::<u32>(None), ErrorKind::Invalid, "6 bytes");
}
