//! A difference as one line.

use soakloop_reports::model::text::count;
use soakloop_reports::render::one_line;

use super::trace::{Fact, Tie, What};
use super::{Difference, Sort};

/// With `sources`, each object's cluster is named.
pub fn line(difference: &Difference<'_>, sources: bool) -> String {
    let fact = difference.fact;
    let (label, text) = match difference.sort {
        Sort::Extra { usual: 0 } => ("new", clause(fact, sources)),
        Sort::Extra { usual } => {
            ("new", format!("{}, again (usually {})", clause(fact, sources), count(usual, "time")))
        }
        Sort::Missing { had: 0 } => ("missing", clause(fact, sources)),
        Sort::Missing { had } => {
            ("missing", format!("{}, again (only {})", clause(fact, sources), count(had, "time")))
        }
        Sort::Early { other, .. } => {
            let (early, late) = (clause(fact, sources), clause(other, sources));
            ("order", format!("{early} before, not after, {late}"))
        }
    };
    let (at, phase) = (difference.at.format("%T%.3f"), fact.change.phase.name());
    format!("{at}  {phase:<6}  {label:<7}  {}", one_line(&text))
}

fn clause(fact: &Fact, sources: bool) -> String {
    let change = &fact.change;
    let verb = if change.creates { "created with" } else { "given" };
    let did = match &fact.what {
        What::Created => "created".to_owned(),
        What::DeletionRequested => "marked for deletion".to_owned(),
        What::Removed => "removed".to_owned(),
        What::Field { path, shown: Some(value), .. } => format!("{verb} {path} = {value}"),
        What::Field { path, .. } => format!("stripped of {path}"),
        What::Owner(reference) => {
            let (owner, tie) = &**reference;
            let to = format!("owner reference to {} {}", owner.kind, owner.name);
            match tie {
                Tie::Live => format!("{verb} an {to}"),
                Tie::Dying => format!("{verb} an {to}, whose deletion had begun,"),
                Tie::WrongUid => format!("{verb} the wrong uid {} in its {to}", owner.uid),
                Tie::Dropped => format!("stripped of its {to}"),
            }
        }
    };
    let place = if sources { format!(" in {}", change.id.source) } else { String::new() };
    let writer = change.writer.as_ref().map_or("an unknown writer", |writer| &writer.name);
    format!("{}{place} {did} by {writer}", change.id)
}
