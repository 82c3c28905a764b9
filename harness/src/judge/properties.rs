//! What holds of the difference between any two worlds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use proptest::collection::btree_map;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use soakloop_reports::model::{FindingType, Gap, Id, Resource, Snapshot};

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
    fn a_saved_judge_goes_on_as_it_would_have(first in worlds(), second in worlds(), third in worlds()) {
        let (mut kept, mut restored) = (judge(&first), Judge::default());
        verdict(&mut kept, &snapshot(&second));
        let saved = serde_json::to_string(&(kept.saved_baseline(), kept.saved_reports())).unwrap();
        let (original, reported) = serde_json::from_str(&saved).unwrap();
        restored.restore(original, reported);
        prop_assert_eq!(verdict(&mut restored, &snapshot(&third)), verdict(&mut kept, &snapshot(&third)));
    }

    #[test]
    fn so_does_one_that_was_saved_change_by_change(first in worlds(), later in [worlds(), worlds(), worlds()], last in worlds()) {
        let (mut kept, mut restored) = (judge(&first), Judge::default());
        let mut saved = kept.saved_reports();
        for world in &later {
            let before = kept.saved_reports();
            verdict(&mut kept, &snapshot(world));
            saved.extend(kept.saved_reports().since(&before));
        }
        restored.restore(kept.saved_baseline(), saved);
        prop_assert_eq!(verdict(&mut restored, &snapshot(&last)), verdict(&mut kept, &snapshot(&last)));
    }
}
