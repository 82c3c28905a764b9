//! Objects that are created while everything is being removed.

use std::sync::Arc;

use soakloop_reports::model::text::seconds;
use soakloop_reports::model::{Finding, FindingType, Phase, Resource};

use super::super::{kin, noise};
use super::{Mark, Past, finding};

/// The tools by which `down` itself makes things, such as a clean-up Job's ConfigMap.
const TOOLS: [&str; 3] = ["kubectl", "helm", "soakloop"];

pub struct Suspect(Arc<Resource>, Mark);

/// Considers an object that has just been created.
pub fn see(past: &mut Past, object: &Arc<Resource>, mark: &Mark) {
    if !mark.is_in_teardown() || mark.is_built_in() || noise::is_routine(object) {
        return;
    }
    let again = past.last_gone.get(&object.id).is_some_and(Mark::is_in_teardown);
    let surely_late = (again || !mark.may_be_earlier()) && !mark.is_stale_for(object);
    let is_by_tool = mark
        .writer
        .as_ref()
        .is_some_and(|writer| TOOLS.iter().any(|tool| writer.name.starts_with(tool)));
    let is_clean_up = mark.phase == Phase::Down
        && !again
        && (object.id.is("batch", "Job") || (is_by_tool && !past.is_doomed(object)));
    // What belongs to something that came with the teardown, or to something older than the iteration that stays, is its doing.
    let has_excuse = kin::parents(object, &past.live).any(|parent| {
        match past.life(parent).and_then(|life| life.created.as_ref()) {
            Some(created) => created.is_in_teardown(),
            None => parent.deleting.is_none(),
        }
    });
    if surely_late && !is_clean_up && !has_excuse {
        past.races.push(Suspect(Arc::clone(object), mark.clone()));
    }
}

/// The suspects that have gone. One that is still there is a leftover, or is allowed.
pub fn findings(past: &mut Past) -> Vec<Finding> {
    let suspects = std::mem::take(&mut past.races);
    let report = |Suspect(object, mark): Suspect| {
        let lived = past.life(&object)?.gone.as_ref()?.at - mark.at;
        let message = format!(
            "{}; it was gone {} later",
            past.origin(&object).0?,
            seconds(lived.as_seconds_f64())
        );
        Some(finding(FindingType::Race, &object, None, &mark, message))
    };
    suspects.into_iter().filter_map(report).collect()
}
