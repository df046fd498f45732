//! Histories that are too rare for the seeds, played to one election step by step.

use crate::time::EPOCH;
use lead_exec::core::calls::{Audience, Call, Question};
use lead_exec::core::controls::Controls;
use lead_exec::core::election::Election;
use lead_exec::core::election::protocol::{Action, Event, Request};
use lead_exec::core::exit::Exit;
use lead_exec::core::failure::{Failure, FailureKind};
use lead_exec::core::job::{Outcome, Progress, StopReason};
use lead_exec::core::lease::{Campaign, Capabilities, Grant, Renewal, Term};
use lead_exec::core::receipts::Receipt;
use lead_exec::core::rounds::{Cadence, Rounds};
use lead_exec::core::settings::{Checks, Output, Unchecked};
use lead_exec::core::signal::Signal;
use lead_exec::core::time::Moment;
use lead_exec::core::timing::Timing;
use std::time::Duration;

const TTL: Duration = Duration::from_secs(30);
const RETENTION: Duration = Duration::from_secs(300);

/// A candidate with `--once-per 1d --rejoin`, on a store that forgets receipts.
struct Script {
    election: Election,
    now: Moment,
    /// Its answer to the last event.
    actions: Vec<Action>,
}

impl Script {
    /// It has asked for the receipts.
    fn new(wait: Option<Duration>) -> Self {
        let day = Cadence::Every(Duration::from_secs(86_400));
        let settings = Unchecked {
            room: "room".to_owned(),
            candidate: "us".to_owned(),
            command: vec![],
            is_password_withheld: false,
            store: Capabilities {
                retention: Some(RETENTION),
                ..Capabilities::usual("the script")
            },
            timing: Timing::new(TTL, None).unwrap(),
            wait,
            busy_code: 75,
            rejoin: true,
            rounds: Some(Rounds::new(day, EPOCH).unwrap()),
            slots: None,
            campaign_delay: Duration::ZERO,
            checks: Checks::default(),
            on_finish: None,
            output: Output::default(),
        };
        let now = Moment::after_boot(TTL);
        let mut script = Self {
            election: Election::new(settings.check().unwrap(), now, 0),
            now,
            actions: vec![],
        };
        script.wake();
        script
    }

    /// It has won at once, and started its job.
    fn leading() -> Self {
        let mut script = Self::new(None);
        script.tell(Event::ReceiptsRead(Ok(vec![])));
        script.tell(Event::Campaigned(Ok(Campaign::Won(script.grant())), 0));
        script.tell(Event::ReceiptsRead(Ok(vec![])));
        assert!(script.did(|action| matches!(action, Action::Start { .. })));
        script
    }

    fn grant(&self) -> Grant {
        Grant {
            term: Term(2),
            ttl: TTL,
            counted_from: self.now,
        }
    }

    fn tell(&mut self, event: Event) {
        self.actions = self.election.handle(self.now, EPOCH, event);
    }

    fn wake(&mut self) {
        self.now = self.now.max(self.election.wake_at().unwrap());
        self.tell(Event::Timer);
    }

    fn did(&self, is_it: impl Fn(&Action) -> bool) -> bool {
        self.actions.iter().any(is_it)
    }

    fn asked(&self, is_it: impl Fn(&Request) -> bool) -> bool {
        self.did(|action| matches!(action, Action::Ask { request, .. } if is_it(request)))
    }

    fn exit(&self) -> Option<Exit> {
        match self.actions.last() {
            Some(Action::Exit(exit)) => Some(*exit),
            _ => None,
        }
    }

    fn renew_for(&mut self, span: Duration) {
        let until = self.now + span;
        while self.now < until {
            self.wake();
            self.tell(Event::Renewed(Ok(Renewal::Renewed(self.grant()))));
        }
    }

    /// The job is stopped, as a renewal came too late.
    fn lose_job(&mut self) {
        self.tell(Event::Job(Progress::Stopping(StopReason::LeaseExpiring)));
        self.tell(Event::Job(Progress::Gone(Outcome::Ran {
            status: Exit::Signal(Signal::TERM),
            stopped: Some(StopReason::LeaseExpiring),
        })));
    }

    /// It loses its job after `span`, rejoins, and is shown these receipts.
    fn rejoin_after(span: Duration, receipts: Vec<Receipt>) -> Self {
        let mut script = Self::leading();
        script.renew_for(span);
        script.lose_job();
        script.tell(Event::Resigned(Ok(())));
        script.wake();
        assert!(script.asked(|request| matches!(request, Request::Receipts(_))));
        script.tell(Event::ReceiptsRead(Ok(receipts)));
        script
    }

    /// Its job is gone, but `--on-stop` has failed.
    fn abandoning() -> Self {
        let mut script = Self::leading();
        script.tell(Event::Job(Progress::OnStopFailed("fails".to_owned())));
        script.lose_job();
        script
    }
}

fn is_campaign(request: &Request) -> bool {
    matches!(request, Request::Campaign)
}

fn is_resign(request: &Request) -> bool {
    matches!(request, Request::Resign)
}

#[test]
fn a_receipt_that_arrives_under_the_next_leader_is_not_missed_after_a_rejoin() {
    let late = Receipt {
        tick: EPOCH,
        term: Term(1),
        candidate: "the last leader".to_owned(),
        status: 0,
        started: EPOCH,
        duration_ms: 1,
        job: None,
    };
    let mut found = Script::rejoin_after(TTL, vec![late]);
    found.tell(Event::Resigned(Ok(())));
    assert_eq!(found.exit(), Some(Exit::SUCCESS));

    // While we led, it may have come and expired. So finding none proves nothing.
    let mut blind = Script::rejoin_after(RETENTION, vec![]);
    assert!(!blind.asked(is_campaign));
    blind.tell(Event::Resigned(Ok(())));
    assert_eq!(blind.exit(), Some(Exit::LOST));

    assert!(Script::rejoin_after(TTL, vec![]).asked(is_campaign));
}

#[test]
fn a_lease_that_is_left_to_expire_is_not_resigned_by_a_standby_that_quits() {
    let mut script = Script::abandoning();
    script.tell(Event::Quit(Signal::TERM));
    assert!(!script.asked(is_resign));
    assert_eq!(script.exit(), Some(Exit::Signal(Signal::TERM)));
}

#[test]
fn a_lease_that_was_left_to_expire_is_not_won_again_under_the_same_bid() {
    let mut script = Script::abandoning();
    let abandoned_at = script.now;
    while !script.asked(is_resign) {
        script.wake();
        script.tell(Event::ReceiptsRead(Ok(vec![])));
        assert!(!script.asked(is_campaign));
    }
    assert_eq!(script.now, abandoned_at + TTL);
    script.tell(Event::Resigned(Err(Failure::transient("timed out"))));
    script.wake();
    script.tell(Event::ReceiptsRead(Ok(vec![])));
    assert!(script.asked(is_campaign));
}

#[test]
fn an_early_404_is_waited_out_only_with_wait() {
    let tried_for = |wait, kind| {
        let mut script = Script::new(wait);
        let born = script.now;
        loop {
            script.tell(Event::ReceiptsRead(Err(Failure::new(kind, "404"))));
            if script.asked(is_resign) {
                break;
            }
            script.wake();
        }
        script.tell(Event::Resigned(Ok(())));
        assert_eq!(script.exit(), Some(Exit::UNAVAILABLE));
        script.now - born
    };
    assert_eq!(tried_for(Some(TTL), FailureKind::NotFound), TTL);
    assert!(tried_for(Some(TTL), FailureKind::Unusable).is_zero());
    assert!(tried_for(Some(Duration::ZERO), FailureKind::NotFound).is_zero());
    assert!(tried_for(None, FailureKind::NotFound).is_zero());
}

#[test]
fn a_store_that_says_when_to_come_back_is_not_given_up_as_a_wrong_address() {
    let gives_up_within_a_round = |retry_after| {
        let mut script = Script::new(None);
        let failure = Failure {
            retry_after,
            ..Failure::transient("too many requests")
        };
        let until = script.now + Duration::from_secs(20 * 3600);
        while script.now < until {
            script.tell(Event::ReceiptsRead(Err(failure.clone())));
            if script.asked(is_resign) {
                return true;
            }
            script.wake();
        }
        false
    };
    assert_eq!(
        [None, Some(TTL)].map(gives_up_within_a_round),
        [true, false]
    );
}

#[test]
fn a_reply_to_a_roll_call_keeps_to_retry_after() {
    let rest = Duration::from_secs(20);
    let failure = Failure {
        retry_after: Some(rest),
        ..Failure::transient("too many requests")
    };
    let call = Call {
        id: "call".to_owned(),
        by: "operator".to_owned(),
        until: EPOCH + TTL * 2,
        question: Question::RollCall {
            roll_call: Audience { only: None },
        },
        replies: vec![],
        collected: false,
    };
    let mut controls = Controls::empty(EPOCH);
    controls.calls.add(call, EPOCH);
    let mut script = Script::new(None);
    script.tell(Event::ControlsRead(Ok(Box::new(controls))));

    script.tell(Event::ReceiptsRead(Err(failure.clone())));
    let refused_at = script.now;
    script.wake();
    assert!(script.asked(|request| matches!(request, Request::Amend(_))));
    assert!(script.now >= refused_at + rest);

    script.tell(Event::Amended(Err(failure)));
    assert!(!script.asked(|_| true));
    assert!(script.election.wake_at() >= Some(script.now + rest));
}
