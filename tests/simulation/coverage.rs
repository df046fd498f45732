//! What has really happened in a run, so that nothing drops out of the simulation unnoticed.

use crate::faults::Fault;
use lead_exec::core::doubt::Doubt;
use lead_exec::core::job::StopReason;
use lead_exec::core::reason::Reason;
use lead_exec::core::report::Report;
use lead_exec::core::skip::Skip;

macro_rules! features {
    ($($name:ident,)*) => {
        #[derive(Clone, Copy, Debug)]
        pub enum Feature { $($name,)* }
        const FEATURES: &[Feature] = &[$(Feature::$name,)*];
    };
}

features! {
    PacketLost, PacketLate, DoneYetFailed, ControlsRodeOnGrant, SwapConflict, RollbackWaitedOut,
    LeaseRanOut, LiveJobDeposed, StuckReported, TimedOut, LeftoversStopped, ExitForCredentials,
    OncePerDuration, EvenSchedule, UnevenSchedule, RoundFoundDone, RoundOverrun, ReceiptFailed,
    ForcedRun, Retry, RetryAfterAnothersAttempt, FailureShared,
    OperatorsGrace, RollCallAnswered,
    RetryDelayed, SkippedAsLate, SkippedForOtherCommand, SkippedForOtherZone,
    Pause, PauseFor, PauseWithDrain, Resume, StoppedByPause, Drained, RoundSkippedForPause,
    StepDown, StepDownTo, SteppedDown, GaveWay, SlotThatOthersLack, CampaignDelayed,
    StayedOutAsUnfit, StoppedAsUnfit, HeldBackAsUnhealthy, HeldBackAfterOnStop,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Coverage {
    features: u64,
    faults: u64,
}

impl Coverage {
    pub fn add(&mut self, feature: Feature) {
        self.features |= 1 << feature as u8;
    }

    pub fn add_fault(&mut self, fault: Fault) {
        self.faults |= 1 << fault as u8;
    }

    pub fn has_fault(self, fault: Fault) -> bool {
        self.faults & (1 << fault as u8) != 0
    }

    pub fn has_unannounced_rollback(self) -> bool {
        self.has_fault(Fault::Restore) || self.has_fault(Fault::Deposition)
    }

    pub fn add_report(&mut self, report: &Report) {
        self.add(match report {
            Report::Stopping(StopReason::LeaseExpiring) => Feature::LeaseRanOut,
            Report::Stopping(StopReason::Timeout) => Feature::TimedOut,
            Report::Stopping(StopReason::Leftovers) => Feature::LeftoversStopped,
            Report::Stopping(StopReason::Paused) => Feature::StoppedByPause,
            Report::Stopping(StopReason::SteppedDown) => Feature::SteppedDown,
            Report::Stopping(StopReason::Unfit) => Feature::StoppedAsUnfit,
            Report::Waiting { leader, .. } if leader.is_forgotten => Feature::RollbackWaitedOut,
            Report::Stuck => Feature::StuckReported,
            Report::Draining(_) => Feature::Drained,
            Report::ReceiptFailed(_) => Feature::ReceiptFailed,
            Report::Skipped(Skip::Done { .. }) => Feature::RoundFoundDone,
            Report::Skipped(Skip::Doubtful { doubt, .. }) => match doubt {
                Doubt::Late { .. } => Feature::SkippedAsLate,
                Doubt::OtherCommand => Feature::SkippedForOtherCommand,
                Doubt::OtherZone { .. } => Feature::SkippedForOtherZone,
            },
            Report::Skipped(Skip::Overrun(_)) => Feature::RoundOverrun,
            Report::Skipped(Skip::HeldBack(Reason::Paused(_))) => Feature::RoundSkippedForPause,
            Report::HoldingBack { reason, .. } => match reason {
                Reason::Retry { .. } => Feature::Retry,
                Reason::RetryDelay => Feature::RetryDelayed,
                Reason::HandOver { .. } => Feature::GaveWay,
                Reason::CampaignDelay => Feature::CampaignDelayed,
                Reason::Unfit(_) => Feature::StayedOutAsUnfit,
                Reason::Unhealthy(_) => Feature::HeldBackAsUnhealthy,
                Reason::OnStopFailed => Feature::HeldBackAfterOnStop,
                _ => return,
            },
            _ => return,
        });
    }

    pub fn merge(&mut self, other: Self) {
        self.features |= other.features;
        self.faults |= other.faults;
    }

    pub fn missing(self) -> Vec<String> {
        let mut missing = vec![];
        for feature in FEATURES {
            if self.features & (1 << *feature as u8) == 0 {
                missing.push(format!("{feature:?}"));
            }
        }
        for fault in Fault::ALL {
            if !self.has_fault(fault) {
                missing.push(format!("{fault:?}"));
            }
        }
        missing
    }
}
