//! Finds the frames in a copy of a stack, from the `.eh_frame` tables that are loaded for panics.
//! It needs no frame pointers and no debug information.

use std::ffi::{c_int, c_void};
use std::slice;

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, NativeEndian, Register, RegisterRule,
    UnwindContext, UnwindSection, Vendor,
};
use nix::libc;

pub(super) const SUPPORTED: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));
const MAX_FRAMES: usize = 128;

/// DWARF's numbers for the stack pointer, the frame pointer and the return address.
const NUMBERS: [Register; 3] = if cfg!(target_arch = "aarch64") {
    [gimli::AArch64::SP, gimli::AArch64::X29, gimli::AArch64::X30]
} else {
    [gimli::X86_64::RSP, gimli::X86_64::RBP, gimli::X86_64::RA]
};

/// The registers that compilers describe frames by.
#[derive(Clone, Copy, Default)]
pub(super) struct Registers {
    pc: usize,
    pub(super) sp: usize,
    fp: usize,
    /// The return address, on a CPU that keeps it in a register.
    link: usize,
}

impl Registers {
    pub(super) fn of(context: &libc::ucontext_t) -> Self {
        let saved = &context.uc_mcontext;
        #[cfg(target_arch = "x86_64")]
        let values = [libc::REG_RIP, libc::REG_RSP, libc::REG_RBP, libc::REG_RIP]
            .map(|index| saved.gregs[index as usize] as usize);
        #[cfg(target_arch = "aarch64")]
        let values =
            [saved.pc, saved.sp, saved.regs[29], saved.regs[30]].map(|value| value as usize);
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let (values, _) = ([0; 4], saved);
        let [pc, sp, fp, link] = values;
        Self { pc, sp, fp, link }
    }
}

/// See `Stack::addresses`. It stops where the copy ends, or at a frame that it cannot read.
pub(super) fn walk(mut frame: Registers, stack: &[u8]) -> Vec<usize> {
    let bottom = frame.sp;
    let read = |address: usize| {
        let bytes = stack.get(address.checked_sub(bottom)?..)?.first_chunk()?;
        Some(usize::from_ne_bytes(*bytes))
    };
    // As if it were a return address, like the others.
    frame.pc += 1;
    let mut addresses = Vec::new();
    while frame.pc != 0 && addresses.len() < MAX_FRAMES {
        addresses.push(frame.pc);
        let mut caller = None;
        with_object_at(frame.pc - 1, &mut |object| {
            caller = step(object, frame, &read);
        });
        frame = caller.unwrap_or_default();
    }
    addresses
}

/// The registers of the frame that called this one.
fn step(
    object: &Object<'_>,
    frame: Registers,
    read: &dyn Fn(usize) -> Option<usize>,
) -> Option<Registers> {
    let [sp, fp, link] = NUMBERS;
    let index = object.address_of(libc::PT_GNU_EH_FRAME)?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(index as u64);
    let index = EhFrameHdr::new(object.bytes_from(index)?, NativeEndian)
        .parse(&bases, size_of::<usize>() as u8)
        .ok()?;
    let tables = index.eh_frame_ptr().direct().ok()?;
    let bases = bases.set_eh_frame(tables);
    let mut tables = EhFrame::new(object.bytes_from(tables as usize)?, NativeEndian);
    // Or gimli rejects each function that signs its return address. x86-64 has no use for that code.
    tables.set_vendor(Vendor::AArch64);
    let mut context = UnwindContext::new();
    let pc = frame.pc as u64 - 1;
    let row = (index.table()?)
        .unwind_info_for_address(&tables, &bases, &mut context, pc, EhFrame::cie_from_offset)
        .ok()?;
    let caller_sp = match *row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } if [sp, fp].contains(&register) => {
            let base = if register == sp { frame.sp } else { frame.fp };
            base.wrapping_add_signed(offset as isize)
        }
        _ => return None,
    };
    let restore = |register, unchanged| match row.registers().find(|rule| rule.0 == register) {
        Some((_, RegisterRule::Offset(offset))) => {
            read(caller_sp.wrapping_add_signed(*offset as isize))
        }
        _ => Some(unchanged),
    };
    // Pointer authentication keeps a signature in the top bits.
    let pc = restore(link, frame.link)? & (u64::MAX >> 16) as usize;
    (caller_sp > frame.sp || pc + 1 != frame.pc).then(|| Registers {
        pc,
        sp: caller_sp,
        // An epilogue has popped it, and its slot is then below the copy.
        fp: restore(fp, frame.fp).unwrap_or(frame.fp),
        link: 0,
    })
}

/// The executable or a shared library, which stays loaded for `'a`.
struct Object<'a>(&'a libc::dl_phdr_info);

impl Object<'_> {
    /// The type, flags and addresses of each segment.
    fn segments(&self) -> impl Iterator<Item = (u32, u32, std::ops::Range<usize>)> {
        // SAFETY: the loader gives this many headers.
        let headers = unsafe { slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        headers.iter().map(|header| {
            let start = self.0.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
            let range = start..start + header.p_memsz as usize;
            (header.p_type, header.p_flags, range)
        })
    }

    fn address_of(&self, wanted: u32) -> Option<usize> {
        let (.., range) = self.segments().find(|(kind, ..)| *kind == wanted)?;
        Some(range.start)
    }

    /// From `address` to the end of the read-only segment that holds it.
    fn bytes_from(&self, address: usize) -> Option<&[u8]> {
        let (.., range) = self.segments().find(|(kind, flags, range)| {
            let read_only = flags & (libc::PF_R | libc::PF_W) == libc::PF_R;
            *kind == libc::PT_LOAD && read_only && range.contains(&address)
        })?;
        // SAFETY: the segment is mapped while the object is loaded, and nothing writes to it.
        Some(unsafe { slice::from_raw_parts(address as *const u8, range.end - address) })
    }
}

/// Calls `f` with the object that holds `address`, under the lock that keeps it from being unloaded.
fn with_object_at(address: usize, f: &mut dyn FnMut(&Object<'_>)) {
    type Search<'a> = (usize, &'a mut dyn FnMut(&Object<'_>));
    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        data: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader's `info` is valid during this call, and `data` is the `Search` below.
        let (object, (address, f)) = unsafe { (Object(&*info), &mut *data.cast::<Search<'_>>()) };
        let found = (object.segments())
            .any(|(kind, _, range)| kind == libc::PT_LOAD && range.contains(address));
        if found {
            f(&object);
        }
        found.into()
    }
    let mut search: Search<'_> = (address, f);
    // SAFETY: `visit` reads `search` as its own type, and only during this call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
}

#[cfg(all(test, any(target_arch = "x86_64", target_arch = "aarch64")))]
mod tests {
    use super::*;

    // A function whose table says that it signs its return address, and keeps it in the second of
    // two words on the stack. It is never called.
    std::arch::global_asm!(
        ".pushsection .text",
        ".balign 4",
        ".globl unstall_signed_frame",
        "unstall_signed_frame:",
        ".cfi_startproc",
        ".cfi_escape 0x2d",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset {link}, -8",
        "nop",
        ".cfi_endproc",
        ".popsection",
        link = const NUMBERS[2].0,
    );

    unsafe extern "C" {
        fn unstall_signed_frame();
    }

    #[test]
    fn a_signed_return_address_is_followed() {
        const CALLER: usize = 0x1234;
        let pc = unstall_signed_frame as *const () as usize;
        let stack = [0, 0x5a << 48 | CALLER].map(usize::to_ne_bytes);
        let frame = Registers {
            pc,
            ..Registers::default()
        };
        assert_eq!(walk(frame, stack.as_flattened()), [pc + 1, CALLER]);
    }
}
