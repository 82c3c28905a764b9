//! What holds of the difference between any two worlds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use soakloop_reports::model::{FindingType, Gap, Id, Lines, Resource, Snapshot};

use super::{Judge, tests::conclude};

/// Each name with its incarnation and its fields.
type World = BTreeMap<String, (bool, BTreeMap<String, bool>)>;

fn worlds() -> impl Strategy<Value = World> {
    btree_map("[a-e]", (prop::bool::weighted(0.9), btree_map("[x-z]", any::<bool>(), 0..3)), 0..5)
}

fn snapshot(world: &World) -> Snapshot {
    let mut snapshot = Snapshot::default();
    for (name, (first, fields)) in world {
        let resource =
            Resource::plain(Id::new("main", "", "Thing", None, name), &json!({"data": fields}));
        snapshot.insert(Arc::new(Resource { uid: Some(format!("{name}-{first}")), ..resource }));
    }
    snapshot
}

fn printed(lines: &[String]) -> Snapshot {
    Snapshot { lines: [("p".into(), Lines::of(&lines.join("\n")))].into(), ..Snapshot::default() }
}

fn as_resources(lines: &[String]) -> Snapshot {
    let mut snapshot = Snapshot::default();
    for (position, line) in lines.iter().enumerate() {
        let name = match lines[..=position].iter().filter(|other| *other == line).count() {
            1 => line.clone(),
            copy => format!("{line} (copy {copy})"),
        };
        snapshot
            .insert(Arc::new(Resource::plain(Id::new("p", "", "Line", None, &name), &json!({}))));
    }
    snapshot
}

fn judge(baseline: &World) -> Judge {
    let mut judge = Judge::default();
    judge.rebase(snapshot(baseline));
    judge
}

fn verdict(judge: &mut Judge, now: &Snapshot) -> BTreeSet<(FindingType, Option<String>)> {
    conclude(judge, now).into_iter().map(|finding| (finding.type_, finding.name)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_difference_is_found_once_and_nothing_else(before in worlds(), after in worlds()) {
        let expected = before.keys().chain(after.keys()).filter_map(|name| {
            let type_ = match (before.get(name), after.get(name)) {
                (was, is) if was == is => return None,
                (None, _) => FindingType::Leftover,
                (Some(was), Some(is)) if was.0 == is.0 => FindingType::Changed,
                _ => FindingType::Lost,
            };
            Some((type_, Some(name.clone())))
        });
        let mut judge = judge(&before);
        prop_assert_eq!(verdict(&mut judge, &snapshot(&after)), expected.collect());
        prop_assert!(verdict(&mut judge, &snapshot(&after)).is_empty());
    }

    #[test]
    fn a_gap_hides_every_difference_and_is_never_clean(before in worlds(), after in worlds()) {
        let now = Snapshot { gaps: vec![Gap::whole("main", "down".into())], ..snapshot(&after) };
        let mut judge = judge(&before);
        prop_assert_eq!(verdict(&mut judge, &now), [(FindingType::Blind, None)].into());
        prop_assert!(judge.compare(&now).blind);
    }

    #[test]
    fn a_probes_lines_are_judged_as_if_each_were_a_resource(readings in vec((vec("[a-c]", 0..6), 0..4), 2..7)) {
        let (mut by_line, mut by_resource, mut reports) = (Judge::default(), Judge::default(), Vec::new());
        by_line.rebase(printed(&readings[0].0));
        by_resource.rebase(as_resources(&readings[0].0));
        for (lines, event) in &readings[1..] {
            if *event == 0 {
                by_line.forget_repaired(&printed(lines));
                by_resource.forget_repaired(&as_resources(lines));
            } else {
                prop_assert_eq!(verdict(&mut by_line, &printed(lines)), verdict(&mut by_resource, &as_resources(lines)));
            }
            reports.extend(by_line.take_unsaved_reports());
            if *event == 1 {
                let saved = serde_json::to_string(&(by_line.saved_baseline(), &reports)).unwrap();
                let (original, reported) = serde_json::from_str(&saved).unwrap();
                by_line.restore(original, reported);
            }
        }
    }

    #[test]
    fn a_saved_judge_goes_on_as_it_would_have(first in worlds(), between in vec(worlds(), 1..4), third in worlds()) {
        let (mut kept, mut restored) = (judge(&first), Judge::default());
        let mut reports = Vec::new();
        for world in &between {
            verdict(&mut kept, &snapshot(world));
            reports.extend(kept.take_unsaved_reports());
        }
        let saved = serde_json::to_string(&(kept.saved_baseline(), reports)).unwrap();
        let (original, reported) = serde_json::from_str(&saved).unwrap();
        restored.restore(original, reported);
        prop_assert_eq!(verdict(&mut restored, &snapshot(&third)), verdict(&mut kept, &snapshot(&third)));
    }
}
