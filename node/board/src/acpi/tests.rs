use super::*;
use alloc::vec;
use zerocopy::IntoBytes;

/// Tables are this far apart, above 4 GiB.
const SPACING: u64 = 1 << 32;

fn with_header(signature: &[u8; 4], parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [signature, ((HEADER + body.len()) as u32).as_bytes(), &[0; HEADER - 8], &body].concat()
}

fn parse(tables: &[Vec<u8>]) -> Option<Tables> {
    let addresses = Vec::from_iter((2..).take(tables.len()).map(|index: u64| index * SPACING));
    let all = [&[with_header(b"XSDT", &[addresses.as_bytes()])], tables].concat();
    let rsdp = [b"RSD PTR ", &[0; 7][..], &[2], &[0; 8], SPACING.as_bytes(), &[0; 4]].concat();
    read(&rsdp, &|wanted| &all[(wanted.start.0 / SPACING - 1) as usize][..wanted.len as usize])
}

fn server() -> [Vec<u8>; 7] {
    let apic = |id, flags| [0, 8, 0, id, flags, 0, 0, 0];
    let x2apic = |id: u32, flags| [0x1009, id, flags, 0];
    let (twice, wide, absent) = (x2apic(2, 1), x2apic(0x140, 1), x2apic(u32::MAX, 1));
    let madt: [&[u8]; 10] = [
        &[0, 0, 0xe0, 0xfe, 1, 0, 0, 0],
        &apic(2, 1),
        &apic(3, 2),
        &apic(0xff, 1),
        &[0x7f, 3, 0],
        &[1, 12, 0, 0, 0, 0, 0xc0, 0xfe, 24, 0, 0, 0],
        twice.as_bytes(),
        wide.as_bytes(),
        absent.as_bytes(),
        &[0, 0, 0, 9, 1, 0, 0, 0],
    ];
    let memory = |domain: u32, flags| [0x2801 | domain << 16, 0, 0, 1, 0, 2, 0, flags, 0, 0];
    let ranges = [memory(1, 1), memory(0, 0)];
    let srat: [&[u8]; 4] = [
        &[0; 12],
        &[0, 16, 1, 2, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0],
        [0x1802u32, 1, 0x140, 1, 0, 0].as_bytes(),
        ranges.as_bytes(),
    ];
    [
        with_header(b"APIC", &madt),
        with_header(b"SRAT", &srat),
        with_header(b"SLIT", &[2u64.as_bytes(), &[10, 21, 22, 10]]),
        with_header(b"MCFG", &[&[0; 8], (0x80u64 << 32).as_bytes(), &[1, 0, 0x40, 0x7f, 0, 0, 0, 0]]),
        with_header(b"HPET", &[&[0; 8], 0xfed0_0000u64.as_bytes(), &[0; 4]]),
        with_header(b"FACP", &[&[0; 40], 0x408u32.as_bytes(), &[0; 36]]),
        with_header(b"DMAR", &[&[45, 0b11], &[0; 10]]),
    ]
}

#[test]
fn a_server_with_x2apic_ids_and_two_domains_is_read() {
    let expected = Tables {
        apic_ids: vec![2, 0x140],
        io_apics: vec![IoApic { registers: Phys(0xfec0_0000), first_interrupt: 24 }],
        has_pics: true,
        shuns_x2apic: true,
        affinity: Affinity {
            threads: vec![(2, 0x101), (0x140, 1)],
            memory: vec![(extent(1 << 32, 2 << 32), 1)],
            distances: vec![vec![10, 21], vec![22, 10]],
        },
        hpet: Some(Phys(0xfed0_0000)),
        pm_timer: Some(0x408),
        hardware: Hardware {
            virtio: vec![],
            pci: vec![Ecam { base: Phys(0x80 << 32), segment: 1, buses: 0x40..=0x7f }],
        },
    };
    assert_eq!(parse(&server()), Some(expected));
}

#[test]
fn a_table_that_is_cut_short_anywhere_leaves_the_others_readable() {
    for table in server() {
        for len in HEADER..table.len() {
            let cut = with_header(table.first_chunk().unwrap(), &[&table[HEADER..len]]);
            assert_eq!(parse(&[cut, server()[5].clone()]).unwrap().pm_timer, Some(0x408));
        }
    }
    assert_eq!(read(&[], &|_| &[]), None);
}
