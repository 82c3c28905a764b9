//! Who created, changed or deleted an object, and when.

use soakloop_reports::model::text::seconds;
use soakloop_reports::model::{FindingType, Phase, Resource, Writer};

use super::super::fields::{self, FieldChange};
use super::super::managed;
use super::{Attribution, IterationHistory, ObjectHistory};

impl IterationHistory {
    /// How `resource` came to be, and who made it.
    pub fn origin(&self, resource: &Resource) -> (Option<String>, Option<Writer>) {
        let Some(life @ ObjectHistory { created: Some(created), .. }) = self.history_of(resource)
        else {
            let writer = managed::creator(resource);
            return (writer.as_ref().map(|writer| format!("created by {}", writer.name)), writer);
        };
        let verb = if life.namesake_gone.is_some() { "re-created" } else { "created" };
        if created.is_stale_for(resource) {
            let name = Writer::name_of(created.writer.as_ref());
            return (Some(format!("{verb} by {name}")), created.writer.clone());
        }
        let is_late = created.is_in_teardown()
            && (created.phase == Phase::Settle || !created.may_be_earlier());
        let during = if is_late { " during teardown," } else { "" };
        let mut words = format!("{verb}{during} {}", created.words());
        if let Some(gone) = &life.namesake_gone {
            let later = seconds((created.at - gone.at).as_seconds_f64());
            words += &format!(", {later} after its namesake was deleted");
        }
        (Some(words), created.writer.clone())
    }

    /// Whether anything tried to delete what is still there. Only an audit log shows attempts that failed.
    pub fn attempts(&self, resource: &Resource) -> Option<String> {
        let life = self.history_of(resource)?;
        let is_whole = self.audited.contains(&resource.id.source) && !self.has_gap;
        let none =
            (is_whole && life.namesake_gone.is_none()).then(|| "nothing tried to delete it".into());
        self.refused_deletes.get(&resource.id).cloned().or(none)
    }

    pub fn deletion(&self, resource: &Resource) -> Option<&Attribution> {
        self.history_of(resource)?.deletion_began.as_ref()
    }

    pub fn finalizer_owner(&self, resource: &Resource, finalizer: &str) -> Option<Writer> {
        let seen = self.history_of(resource).and_then(|life| life.finalizers.get(finalizer));
        seen.cloned().or_else(|| managed::finalizer_owner(resource, finalizer))
    }

    /// The writer that a finding of this type would name.
    pub fn writer_of(
        &self,
        type_: FindingType,
        resource: &Resource,
        change: Option<&FieldChange>,
    ) -> Option<Writer> {
        match (change, resource.finalizers.first()) {
            (Some(change), _) => self.edit(resource, change).1,
            _ if type_ == FindingType::Lost => self.deletion(resource)?.writer.clone(),
            (_, Some(finalizer)) if type_ == FindingType::Stuck => {
                self.finalizer_owner(resource, finalizer)
            }
            _ => self.origin(resource).1,
        }
    }

    /// When and by whom a field came to differ.
    pub fn edit(&self, resource: &Resource, change: &FieldChange) -> (String, Option<Writer>) {
        let all = self.history_of(resource).into_iter().flat_map(|life| &life.fields);
        let writes = all.filter(|(field, _)| fields::overlap(field, &change.field));
        if let Some(made) = writes.map(|(_, made)| made).max_by_key(|made| made.at) {
            return (made.words(), made.writer.clone());
        }
        let writer = managed::editor(resource, std::slice::from_ref(change));
        (format!("by {}", Writer::name_of(writer.as_ref())), writer)
    }
}
