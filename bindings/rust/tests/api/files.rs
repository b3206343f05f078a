use crate::{assert_fails, gate, on_each_device};
use gpuferry::{Arg, Array, Context, Error, ErrorKind};
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

/// A file that is removed with this.
struct TempFile(PathBuf);

impl TempFile {
    fn new(name: &str, contents: &[u8]) -> Self {
        let path = std::env::temp_dir().join(format!("gpuferry {name} {}", std::process::id()));
        fs::write(&path, contents).unwrap();
        Self(path)
    }

    fn writable(&self) -> File {
        File::options().read(true).write(true).open(&self.0).unwrap()
    }

    fn contents(&self) -> Vec<u8> {
        fs::read(&self.0).unwrap()
    }
}

impl Drop for TempFile {
    fn drop(&mut self) {
        fs::remove_file(&self.0).unwrap();
    }
}

#[test]
fn arrays_are_converted_to_and_from_a_file_that_has_been_closed() {
    on_each_device(|ctx, stream| {
        let temp = TempFile::new("arrays", b"top");
        let stored = ctx.wrap_file::<u8>(temp.writable(), 3, 6)?;
        let (matrix, row) = (ctx.upload(&[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0])?, ctx.alloc::<i32>(2)?);
        let held = gate(stream, &[]);
        stream.copy_array(&Array::new(&stored, &[3, 2])?, &Array::new(&matrix, &[2, 3])?.transposed())?;
        stream.flush(&stored)?;
        let again = ctx.wrap_file::<u8>(File::open(&temp.0).unwrap(), 7, 2)?;
        ctx.stream()?.copy_array(&Array::new(&row, &[2])?, &Array::new(&again, &[2])?)?;
        drop(held);
        assert_eq!(row.to_vec()?, [3, 6]);
        stream.sync()?;
        assert_eq!(temp.contents(), b"top\x01\x04\x02\x05\x03\x06");

        assert!(stored.is_file() && !row.is_file() && !stored.is_read_only() && again.is_read_only());
        assert!(again.overlaps(&stored)? && !again.overlaps(&stored.slice(..4)?)?);
        assert_eq!(row.cast::<u8>()?.route_from(&stored)?, "file");
        assert!(ctx.stats()?.copied_file >= 8);
        assert_eq!(format!("{again:?}"), format!("Buffer([u8; 2] in a file on {})", ctx.device()?.name));
        Ok(())
    });
}

#[test]
fn a_length_counts_elements_and_an_offset_bytes() {
    let (ctx, temp) = (Context::new("host").unwrap(), TempFile::new("far", b""));
    let (file, offset) = (temp.writable(), (5 << 30) + 1);
    file.set_len(offset).unwrap();
    ctx.wrap_file(&file, offset, 2).unwrap().write(&[7_u32, 8]).unwrap();
    assert_eq!(file.metadata().unwrap().len(), offset + 8);
    assert_eq!(ctx.wrap_file::<u32>(&file, offset + 4, 1).unwrap().to_vec().unwrap(), [8]);
}

#[test]
fn a_flush_covers_just_its_slice() {
    let (ctx, temp) = (Context::private("host").unwrap(), TempFile::new("flush", &[0; 8]));
    let (stream, stored) = (ctx.stream().unwrap(), ctx.wrap_file::<u16>(temp.writable(), 0, 4).unwrap());
    let fail = |_| Err(Error::new(ErrorKind::Io, "no luck"));
    stream.call(&[Arg::output(&stored.slice(1..2).unwrap())], fail).unwrap();
    assert_fails(stream.sync(), ErrorKind::Io, "no luck");
    stream.flush(&stored.slice(2..).unwrap()).unwrap();
    stream.sync().unwrap();
    stream.flush(&stored).unwrap();
    assert_fails(stream.sync(), ErrorKind::Io, "no luck");
}

#[test]
fn mistakes_with_files_are_errors() {
    let (ctx, temp) = (Context::private("host").unwrap(), TempFile::new("mistakes", &[1; 8]));
    let file = temp.writable();
    assert_fails(ctx.wrap_file_read_only::<u32>(&file, 1, 2), ErrorKind::Range, "gpuferry mistakes");
    assert_fails(ctx.wrap_file::<u8>(File::open("/").unwrap(), 0, 0), ErrorKind::Invalid, "regular file");
    assert_fails(ctx.stream().unwrap().flush(&ctx.alloc::<u8>(1).unwrap()), ErrorKind::Invalid, "file");
    let fixed = ctx.wrap_file_read_only::<u32>(&file, 0, 2).unwrap();
    assert_fails(fixed.write(&[0, 0]), ErrorKind::ReadOnly, "ferry_buffer_write");
    assert_fails(fixed.host_pointer(), ErrorKind::Unsupported, "file");
    assert_eq!(temp.contents(), [1; 8]);
    file.set_len(7).unwrap();
    assert_fails(fixed.to_vec(), ErrorKind::Io, "gpuferry mistakes");
    assert_eq!(ErrorKind::Io.to_string(), "FERRY_ERR_IO");
}

#[test]
fn an_error_becomes_an_io_error_that_holds_it() {
    for (ours, theirs) in [
        (ErrorKind::Io, io::ErrorKind::Other),
        (ErrorKind::Range, io::ErrorKind::InvalidInput),
        (ErrorKind::ReadOnly, io::ErrorKind::PermissionDenied),
        (ErrorKind::Timeout, io::ErrorKind::TimedOut),
    ] {
        let error = Error::new(ours, "why");
        let converted = io::Error::from(error.clone());
        assert_eq!((converted.kind(), converted.to_string().as_str()), (theirs, "why"));
        assert_eq!(converted.get_ref().unwrap().downcast_ref(), Some(&error));
    }
}
