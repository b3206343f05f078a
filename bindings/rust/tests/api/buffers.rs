use crate::{assert_fails, on_each_device};
use gpuferry::{Buffer, Context, ErrorKind};

#[test]
fn slices_and_views_share_their_buffers_elements() {
    on_each_device(|ctx, _| {
        let buffer = ctx.alloc_zeroed::<i32>(5)?;
        buffer.slice(1..)?.slice(..2)?.write(&[1, 2])?;
        let view = buffer.view(2..)?;
        view.slice(2..)?.copy_from(&buffer.slice(1..2)?)?;
        assert_eq!(buffer.to_vec()?, [0, 1, 2, 0, 1]);
        drop(buffer);
        let mut got = [0; 3];
        view.read(&mut got)?;
        assert_eq!((got, view.len(), view.size()), ([2, 0, 1], 3, 12));
        assert_eq!(view.slice(2..)?.cast::<[u8; 4]>()?.to_vec()?, [1_i32.to_ne_bytes()]);
        assert_eq!(unsafe { Buffer::<u16>::retain_raw(view.as_raw()) }?.len(), 6);
        assert_eq!(&view.context(), ctx);
        assert_eq!(format!("{view:?}"), format!("Buffer([i32; 3] on {})", ctx.device()?.name));
        assert!(ctx.upload::<f64>(&[])?.to_vec()?.is_empty());
        assert_eq!(ctx.upload(&[[0_u8; 0]; 3])?.to_vec()?.len(), 3);
        Ok(())
    });
}

#[test]
fn mistakes_are_errors() {
    let ctx = Context::new("host").unwrap();
    let buffer = ctx.upload(&[1_u16, 2, 3]).unwrap();
    let (two, one) = (2, 1);
    assert_fails(buffer.slice(1..4), ErrorKind::Range, "1..4 is not a range of the 3 elements");
    assert_fails(buffer.slice(two..one), ErrorKind::Range, "2..1");
    assert_fails(buffer.view(..=usize::MAX), ErrorKind::Range, "not a range");
    assert_fails(buffer.write(&[0; 4]), ErrorKind::Range, "source has 4 elements, but the destination has 3");
    assert_fails(
        buffer.read(&mut [0; 2]),
        ErrorKind::Range,
        "source has 3 elements, but the destination has 2",
    );
    assert_fails(buffer.cast::<u32>(), ErrorKind::Invalid, "6 bytes are not a whole number");
    assert_fails(buffer.cast::<[u8; 0]>(), ErrorKind::Invalid, "elements of 0 bytes");
    assert_fails(ctx.alloc::<u64>(usize::MAX / 8 + 1), ErrorKind::OutOfMemory, "elements of 8 bytes");
    let fixed = buffer.read_only().unwrap();
    assert!(fixed.is_read_only() && !buffer.is_read_only());
    assert_fails(fixed.write(&[0; 3]), ErrorKind::ReadOnly, "ferry_buffer_write");
}

#[test]
fn memory_is_released_with_the_last_clone() {
    on_each_device(|ctx, stream| {
        ctx.set_memory_limit(1 << 20)?;
        let first = ctx.alloc::<u8>(1 << 20)?;
        let second = first.clone();
        drop(first);
        assert_eq!(ctx.stats()?.in_use_bytes, 1 << 20);
        assert_fails(stream.alloc::<u8>(1 << 20), ErrorKind::OutOfMemory, "ferry_buffer_alloc_async");
        stream.fill(&second, 7)?;
        drop(second);
        assert_eq!(stream.alloc_zeroed::<u8>(1 << 20)?.slice(..2)?.to_vec()?, [0, 0]);
        ctx.trim()
    });
}

#[test]
fn slices_overlap_where_they_share_a_byte() {
    on_each_device(|ctx, _| {
        let buffer = ctx.alloc::<u32>(4)?;
        let (tail, bytes) = (buffer.view(2..)?.read_only()?, buffer.cast::<u8>()?);
        assert!(tail.overlaps(&bytes.slice(..9)?)?);
        assert!(!tail.overlaps(&bytes.slice(..8)?)?);
        assert!(!tail.overlaps(&buffer.slice(3..3)?)?);
        assert!(!buffer.overlaps(&*ctx.alloc::<u32>(4)?)?);
        Ok(())
    });
}
