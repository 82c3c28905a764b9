//! Something has gone wrong in soakloop itself, so nothing that follows is the software's fault.
//!
//! Any thread can report it, and it holds for the whole process. Only the first report is kept.

use std::sync::LazyLock;

use tokio::sync::watch::Sender;

static FIRST: LazyLock<Sender<Option<String>>> = LazyLock::new(Sender::default);

pub fn report(text: String) {
    FIRST.send_if_modified(|first| {
        let is_first = first.is_none();
        first.get_or_insert(text);
        is_first
    });
}

pub fn reported() -> Option<String> {
    FIRST.borrow().clone()
}

/// Resolves once there is a report.
pub async fn comes() {
    let _ = FIRST.subscribe().wait_for(Option::is_some).await;
}

/// A panic ends only its own thread or task, whose work would then be missing unnoticed.
pub fn report_panics() {
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(format!("soakloop itself {}", panic.to_string().replace('\n', " ")));
        print(panic);
    }));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_in_a_task_that_nothing_waits_for_is_reported() {
        report_panics();
        tokio::spawn(async { panic!("on purpose") });
        comes().await;
        let text = reported().unwrap();
        assert!(text.starts_with("soakloop itself panicked at "), "{text}");
        report("a later one".into());
        assert_eq!(reported(), Some(text));
    }
}
