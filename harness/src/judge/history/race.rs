//! Objects that are created while everything is being removed.

use std::sync::Arc;

use soakloop_reports::model::text::seconds;
use soakloop_reports::model::{Finding, FindingType, Phase, Resource, Writer};

use super::super::{ownership, routine};
use super::{Attribution, IterationHistory, finding};

/// The tools by which `down` itself makes things, such as a clean-up Job's ConfigMap.
const TOOLS: [&str; 3] = ["kubectl", "helm", "soakloop"];

pub struct LateCreation(Arc<Resource>, Attribution);

/// Considers an object that has just been created.
pub fn see(history: &mut IterationHistory, object: &Arc<Resource>, made: &Attribution) {
    if !made.is_in_teardown() || made.is_built_in() || routine::may_appear_any_time(object) {
        return;
    }
    let again = history.last_gone.get(&object.id).is_some_and(Attribution::is_in_teardown);
    let surely_late = (again || !made.may_be_earlier()) && !made.is_stale_for(object);
    let writer = Writer::name_of(made.writer.as_ref());
    let is_by_tool = TOOLS.iter().any(|tool| writer.starts_with(tool));
    let is_clean_up = made.phase == Phase::Down
        && !again
        && (object.id.is("batch", "Job") || (is_by_tool && !history.is_being_deleted(object)));
    // A parent that the teardown made, or an older one that stays, may well make children now.
    let has_active_parent = ownership::parents(object, &history.live).any(|parent| {
        match history.history_of(parent).and_then(|life| life.created.as_ref()) {
            Some(created) => created.is_in_teardown(),
            None => parent.deleting.is_none(),
        }
    });
    if surely_late && !is_clean_up && !has_active_parent {
        history.races.push(LateCreation(Arc::clone(object), made.clone()));
    }
}

/// The late creations that have gone. One that is still there is a leftover, or is allowed.
pub fn findings(history: &mut IterationHistory) -> Vec<Finding> {
    let candidates = std::mem::take(&mut history.races);
    let report = |LateCreation(object, made): LateCreation| {
        let lived = history.history_of(&object)?.gone.as_ref()?.at - made.at;
        let lived = seconds(lived.as_seconds_f64());
        let message = format!("{}; it was gone {lived} later", history.origin(&object).0?);
        Some(finding(FindingType::Race, &object, None, &made, message))
    };
    candidates.into_iter().filter_map(report).collect()
}
