//! The mappings against a model that knows only pages, and the count of frames before and after.

use super::{Allocator, Area, Frames, Map, Memory, Object, Reclaim};
use crate::platform::{Access, Space};
use crate::{Task, errno::Errno, fake};
use alloc::{collections::BTreeMap, sync::Arc, vec::Vec};
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use qk_abi::layout::{LARGE_PAGE, PAGE};
use qk_abi::pct::{Extent, Phys};

const RW: Access = Access::READ.union(Access::WRITE);

/// The model's addresses: more than the rank has memory for.
const BASE: u64 = 1 << 30;
const PAGES: u64 = 2 * fake::SHARE / PAGE;

fn map_anywhere(task: &Task, len: u64) -> Result<Range<u64>, Errno> {
    let memory = task.memory();
    let mut map = memory.lock(task)?;
    let range = map.find(len, 0)?;
    map.insert(task, range.clone(), Area::anonymous(RW)).map(|()| range)
}

fn unmap(task: &Task, range: Range<u64>) {
    task.memory().lock(task).unwrap().remove(task, range).unwrap();
}

fn is_large(task: &Task, address: u64) -> bool {
    let frame = |offset| task.space().translate(address + offset, 1, RW).unwrap().start.0;
    let consecutive = (0..LARGE_PAGE).step_by(PAGE as usize).all(|offset| frame(offset) == frame(0) + offset);
    consecutive && (address | frame(0)).is_multiple_of(LARGE_PAGE)
}

#[test]
fn small_mappings_leave_large_frames_whole() {
    let (task, _) = fake::task();
    for _ in 0..4 {
        map_anywhere(&task, 3 * PAGE).unwrap();
        assert!(is_large(&task, map_anywhere(&task, LARGE_PAGE + PAGE).unwrap().start));
    }
}

#[test]
fn memory_is_zeroed_only_when_it_is_reused() {
    let (task, kernel) = fake::task();
    unmap(&task, map_anywhere(&task, LARGE_PAGE + PAGE).unwrap());
    assert_eq!(kernel.zeroed.load(Relaxed), 0);
    map_anywhere(&task, fake::SHARE).unwrap();
    assert_eq!(kernel.zeroed.load(Relaxed), LARGE_PAGE + PAGE);
}

#[test]
fn a_limited_share_refuses_what_goes_beyond() {
    let (task, _) = fake::task();
    map_anywhere(&task, PAGE).unwrap();
    task.rank().memory().limit_growth(LARGE_PAGE);
    assert_eq!(map_anywhere(&task, LARGE_PAGE + PAGE), Err(Errno::NOMEM));
    assert!(map_anywhere(&task, LARGE_PAGE).is_ok());
}

struct Spare(spin::Mutex<Vec<Frames>>);

impl Reclaim for Spare {
    fn each_spare(&self, visit: &mut dyn FnMut(Extent)) {
        self.0.lock().iter().for_each(|frames| frames.pieces(0..u64::MAX).for_each(|(_, frames)| visit(frames)));
    }

    fn release_some(&self) -> bool {
        self.0.lock().pop().is_some()
    }
}

#[test]
fn a_pool_that_its_cache_fills_is_free_even_to_one_whose_room_another_has_taken() {
    let grant = [Extent { start: Phys(0), len: 2 * LARGE_PAGE }];
    let pool = Allocator::new(fake::task().1, &grant);
    let cache = Arc::new(Spare(spin::Mutex::new([(); 2].map(|()| pool.allocate(LARGE_PAGE).unwrap()).into())));
    pool.reclaim_from(Arc::<Spare>::downgrade(&cache));
    assert_eq!([pool.usage().free(), pool.free_within(&grant)], [2 * LARGE_PAGE; 2]);
    assert!(pool.make_room(LARGE_PAGE));
    let _another = pool.allocate(LARGE_PAGE).unwrap();
    assert_eq!(pool.take(0..LARGE_PAGE).map(|frames| frames.len), Some(LARGE_PAGE));
    assert_eq!(pool.take(0..PAGE), None);
}

#[test]
fn a_files_frames_are_shared_until_they_may_be_written() {
    let (task, _) = fake::task();
    let mut file = task.job().pool().allocate(2 * PAGE).unwrap();
    file.write(PAGE, b"text").unwrap();
    let object = Object::new(Arc::new(file), "file", false);
    let (memory, range) = (task.memory(), BASE..BASE + 2 * PAGE);
    let mut map = memory.lock(&task).unwrap();
    let text = || crate::user::UserPtr::<[u8; 4]>::new(BASE).read(&task).unwrap();
    map.insert(&task, range.clone(), Area::showing(object, PAGE, BASE, false, Access::READ)).unwrap();
    assert_eq!((&text(), task.rank().memory().usage().used), (b"text", 0));
    map.protect(&task, range.clone(), RW).unwrap();
    task.space().write(BASE, b"n").unwrap();
    assert_eq!((&text(), task.rank().memory().usage().used), (b"next", PAGE));
    assert_eq!(map.explain(&task, BASE + PAGE, Access::READ), super::Verdict::PastEndOfFile);
    map.discard(&task, range).unwrap();
    assert_eq!(&text(), b"text");
}

#[derive(Debug, Clone)]
enum Step {
    Map(Access),
    Unmap,
    Protect(Access),
    Discard,
    Move,
    Fork,
}

fn steps() -> impl Strategy<Value = Vec<(Step, Range<u64>)>> {
    let access = || prop::sample::select([Access::empty(), Access::READ, RW, RW].to_vec());
    let step = prop_oneof![
        4 => access().prop_map(Step::Map),
        2 => Just(Step::Unmap),
        3 => access().prop_map(Step::Protect),
        1 => Just(Step::Discard),
        2 => Just(Step::Move),
        1 => Just(Step::Fork),
    ];
    let range = (0..PAGES, prop_oneof![1..8u64, 1..PAGES / 3]);
    let range = range.prop_map(|(first, count)| BASE + first * PAGE..BASE + PAGES.min(first + count) * PAGE);
    prop::collection::vec((step, range), 1..40)
}

/// Each mapped page's access and first byte.
type Model = BTreeMap<u64, (Access, u8)>;

fn pages(range: &Range<u64>) -> impl Iterator<Item = u64> + use<> {
    range.clone().step_by(PAGE as usize)
}

fn assert_agrees(space: &dyn Space, model: &Model) {
    for page in pages(&(BASE..BASE + PAGES * PAGE)) {
        let (access, value) = model.get(&page).copied().unwrap_or((Access::empty(), 0));
        let mut byte = [0];
        assert_eq!(space.read(page, &mut byte).ok().map(|()| byte[0]), (!access.is_empty()).then_some(value));
        assert_eq!(space.translate(page, 1, Access::WRITE).is_ok(), access == RW);
    }
}

fn apply(task: &Task, map: &mut Map, model: &mut Model, step: Step, range: Range<u64>) {
    let free = task.rank().memory().usage().free();
    let first = map.first_in(range.clone());
    match (step, first) {
        (Step::Map(access), _) => {
            model.retain(|page, _| !range.contains(page));
            match map.insert(task, range.clone(), Area::anonymous(access)) {
                Ok(()) => model.extend(pages(&range).map(|page| (page, (access, 0)))),
                Err(_) => assert!(range.end - range.start > free),
            }
        }
        (Step::Unmap, _) => {
            map.remove(task, range.clone()).unwrap();
            model.retain(|page, _| !range.contains(page));
        }
        (Step::Protect(access), Some((part, _))) => match map.protect(task, part.clone(), access) {
            Ok(()) => model.range_mut(part).for_each(|(_, page)| page.0 = access),
            Err(_) => assert!(part.end - part.start > free),
        },
        (Step::Discard, _) => {
            let whole = pages(&range).all(|page| model.contains_key(&page));
            assert_eq!(map.discard(task, range.clone()).is_ok(), whole);
            model.range_mut(range).for_each(|(_, page)| page.1 = 0);
        }
        (Step::Move, Some((from, area))) => {
            // To the mirror image of its place, and a page longer.
            let start = 2 * BASE + PAGES * PAGE - from.end;
            let to = start..start + (from.end - from.start) + PAGE;
            if map.is_free(&to) && map.relocate(task, from.clone(), &area, to.clone()).is_ok() {
                let moved: Vec<_> = pages(&from).map(|page| model.remove(&page).unwrap()).collect();
                model.extend(pages(&to).zip(moved.into_iter().chain([(area.access, 0)])));
            }
        }
        (Step::Fork, _) => {
            let child = Memory::new(task.platform(), task.rank()).unwrap();
            let forked = map.fork(task, &mut child.lock(task).unwrap());
            assert_eq!(forked.is_ok(), free >= fake::SHARE - free);
            if forked.is_ok() {
                assert_agrees(&**child.space(), model);
            }
        }
        (_, None) => {}
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn mappings_follow_the_model_and_every_frame_comes_back(steps in steps()) {
        let (task, _) = fake::task();
        let (memory, mut model) = (Memory::new(task.platform(), task.rank()).unwrap(), Model::new());
        for (step, range) in steps {
            apply(&task, &mut memory.lock(&task).unwrap(), &mut model, step, range);
            assert_agrees(&**memory.space(), &model);
            for (page, (_, value)) in model.iter_mut().filter(|(_, (access, _))| *access == RW) {
                *value = value.wrapping_add((page / PAGE) as u8 | 1);
                memory.space().write(*page, &[*value]).unwrap();
            }
        }
        drop(memory);
        prop_assert_eq!(task.rank().memory().usage().used, 0);
        let all = map_anywhere(&task, fake::SHARE).unwrap();
        prop_assert!(all.step_by(LARGE_PAGE as usize).all(|address| is_large(&task, address)));
    }
}
