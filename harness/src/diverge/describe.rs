//! A difference as one line.

use soakloop_reports::model::Writer;
use soakloop_reports::model::text::{count, one_line};

use super::trace::{Fact, FactKind, OwnerState};
use super::{Difference, DifferenceKind};

/// With `sources`, each object's cluster is named.
pub fn line(difference: &Difference<'_>, sources: bool) -> String {
    let fact = difference.fact;
    let what = clause(fact, sources);
    let (label, text) = match difference.kind {
        DifferenceKind::Extra { usual: 0 } => ("new", what),
        DifferenceKind::Extra { usual } => {
            ("new", format!("{what}, again (usually {})", count(usual, "time")))
        }
        DifferenceKind::Missing { had: 0 } => ("missing", what),
        DifferenceKind::Missing { had } => {
            ("missing", format!("{what}, again (only {})", count(had, "time")))
        }
        DifferenceKind::Early { other, .. } => {
            ("order", format!("{what} before, not after, {}", clause(other, sources)))
        }
    };
    let (at, phase) = (difference.at.format("%T%.3f"), fact.change.phase.name());
    format!("{at}  {phase:<6}  {label:<7}  {}", one_line(&text))
}

fn clause(fact: &Fact, sources: bool) -> String {
    let change = &fact.change;
    let verb = if change.creates { "created with" } else { "given" };
    let did = match &fact.what {
        FactKind::Created => "created".to_owned(),
        FactKind::DeletionRequested => "marked for deletion".to_owned(),
        FactKind::Removed => "removed".to_owned(),
        FactKind::Field { path, shown: Some(value), .. } => format!("{verb} {path} = {value}"),
        FactKind::Field { path, .. } => format!("stripped of {path}"),
        FactKind::Owner(reference) => {
            let (owner, owner_state) = &**reference;
            let to = format!("owner reference to {} {}", owner.kind, owner.name);
            match owner_state {
                OwnerState::Live => format!("{verb} an {to}"),
                OwnerState::Dying => format!("{verb} an {to}, whose deletion had begun,"),
                OwnerState::WrongUid => format!("{verb} the wrong uid {} in its {to}", owner.uid),
                OwnerState::Dropped => format!("stripped of its {to}"),
            }
        }
    };
    let place = if sources { format!(" in {}", change.id.source) } else { String::new() };
    let writer = Writer::name_of(change.writer.as_ref());
    format!("{}{place} {did} by {writer}", change.id)
}
