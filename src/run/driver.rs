//! Performs the core's actions, and brings it the next event. It decides nothing.

use crate::core::election::Election;
use crate::core::election::protocol::{Action, Event, Request};
use crate::core::exit::Exit;
use crate::core::report::Report;
use crate::core::time::Moment;
use crate::job::{Job, News};
use crate::net::within;
use crate::report::Reporter;
use crate::store::Room;
use crate::sys::clock;
use crate::sys::timers::Alarm;
use futures_util::{StreamExt, stream::FuturesUnordered};
use std::time::Duration;

pub async fn run(
    mut election: Election,
    store: &Room,
    job: &mut Job,
    reporter: &mut Reporter,
) -> std::io::Result<Exit> {
    let alarm = Alarm::new()?;
    let mut requests = FuturesUnordered::new();
    let mut answer = None;
    loop {
        let is_due = |at| clock::now() >= at;
        // The job's news goes first, so that a TERM that races with a win starts nothing.
        let event = match job.poll() {
            Some(News::Quit(signal)) => Event::Quit(signal),
            Some(News::Relayed(signal)) => Event::Relayed(signal),
            Some(News::Progress(progress)) => Event::Job(progress),
            None => match answer.take() {
                Some(answer) => answer,
                None if election.wake_at().is_some_and(is_due) => Event::Timer,
                None => {
                    reporter.show(election.role());
                    let wake_at = election
                        .wake_at()
                        .into_iter()
                        .chain(reporter.refresh_at())
                        .min();
                    tokio::select! {
                        biased;
                        Some(event) = requests.next() => answer = Some(event),
                        woken = job.wait_for_news() => woken?,
                        rung = alarm.until(wake_at) => rung?,
                    }
                    continue;
                }
            },
        };
        for warning in store.backend.take_warnings() {
            reporter.report(&Report::Warning(warning));
        }
        for action in election.handle(clock::now(), clock::wall(), event) {
            match action {
                Action::Ask {
                    request,
                    give_up_at,
                } => requests.push(perform(store, request, give_up_at)),
                Action::Cancel => {
                    requests.clear();
                    answer = None;
                }
                Action::Start { term, deadline } => {
                    // The job should find the state file written and the terminal clear.
                    reporter.show(election.role());
                    reporter.flush(Duration::from_millis(20));
                    job.start(term, deadline);
                }
                Action::Extend(deadline) => job.extend(deadline),
                Action::Stop(reason) => job.stop(reason),
                Action::Report(report) => reporter.report(&report),
                Action::Exit(exit) => return Ok(exit),
            }
        }
    }
}

async fn perform(store: &Room, request: Request, give_up_at: Option<Moment>) -> Event {
    let limit = give_up_at.map_or(Duration::MAX, |at| at - clock::now());
    match request {
        Request::Campaign => Event::Campaigned(within(limit, store.lease.campaign()).await),
        Request::Watch => Event::Watched(within(limit, store.lease.watch()).await),
        Request::Receipts(round) => {
            Event::ReceiptsRead(within(limit, store.receipts(&round)).await)
        }
        Request::Renew => Event::Renewed(within(limit, store.lease.renew()).await),
        Request::Record(round, receipt) => {
            Event::Recorded(within(limit, store.add_receipt(&round, &receipt)).await)
        }
        Request::Resign => Event::Resigned(within(limit, store.lease.resign()).await),
        Request::WatchOwnLease => {
            store.lease.renewal_needed().await;
            Event::RenewalNeeded
        }
    }
}
