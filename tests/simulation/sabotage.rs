//! Mistakes that are made on purpose, in the wiring around the cores, to show that the rules bite.

use crate::scenario::{Disagreement, Scenario};
use crate::swap::Timer;
use crate::world::World;
use lead_exec::core::controls::Controls;
use lead_exec::core::election::protocol::{Action, Event, Request};
use lead_exec::core::failure::FailureKind;
use lead_exec::core::job::{Deadline, Hook, Outcome, Progress, StopReason};
use lead_exec::core::lease::{Campaign, Renewal, Term};
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    CountFromReply,
    DropMargin,
    ResignEarly,
    SkipSecondReceiptCheck,
    IgnoreDeposition,
    GiveUpOnStuckProcess,
    IgnoreRetryAfter,
    TakeRefusalForHiccup,
    ForgetOthersAttempts,
    LetForcedRunUseUpRound,
    HideFailure,
    OutstayRound,
    IgnoreLateness,
    IgnoreCommand,
    IgnoreZone,
    CompareOtherHostsCommands,
    IgnoreRetryDelay,
    ReadPauseBeforeWin,
    PauseWithoutWaiting,
    TrustStoredPause,
    LeaveSlotUnentered,
    ShareSlot,
    IgnoreDrain,
    IgnoreStepDown,
    IgnoreSuccessor,
    HalveCampaignDelay,
    IgnoreOnlyIf,
    RejoinWhenUnhealthy,
    IgnoreOnStopFailure,
    WinWithoutComparing,
    HideRenewals,
    SendOldControlsWithWin,
    ForgetSightings,
    HideEpoch,
    CountWinInNextEpoch,
}

/// Each with words from the rule that must catch it.
pub const MISTAKES: [(Sabotage, &str); 35] = [
    (Sabotage::CountFromReply, "two jobs"),
    (Sabotage::DropMargin, "two jobs"),
    (Sabotage::ResignEarly, "resigned before"),
    (Sabotage::SkipSecondReceiptCheck, "has a receipt"),
    (Sabotage::IgnoreDeposition, "is deposed"),
    (Sabotage::GiveUpOnStuckProcess, "resigned before"),
    (Sabotage::IgnoreRetryAfter, "ignores Retry-After"),
    (Sabotage::TakeRefusalForHiccup, "credentials"),
    (Sabotage::ForgetOthersAttempts, "open after attempt"),
    (Sabotage::LetForcedRunUseUpRound, "uses up a round"),
    (Sabotage::HideFailure, "exits 0"),
    (Sabotage::OutstayRound, "at the next firing"),
    (Sabotage::IgnoreLateness, "late start for a repeat"),
    (Sabotage::IgnoreCommand, "another line's run"),
    (Sabotage::IgnoreZone, "done in another zone"),
    (Sabotage::CompareOtherHostsCommands, "false alarm"),
    (Sabotage::IgnoreRetryDelay, "before the delay"),
    (Sabotage::ReadPauseBeforeWin, "during a pause"),
    (Sabotage::PauseWithoutWaiting, "during a pause"),
    (Sabotage::TrustStoredPause, "during a pause"),
    (Sabotage::LeaveSlotUnentered, "during a pause"),
    (Sabotage::ShareSlot, "two jobs"),
    (Sabotage::IgnoreDrain, "healthy job as Paused"),
    (Sabotage::IgnoreStepDown, "does not obey"),
    (Sabotage::IgnoreSuccessor, "handed to another"),
    (Sabotage::HalveCampaignDelay, "vacancy to others"),
    (Sabotage::IgnoreOnlyIf, "--only-if"),
    (Sabotage::RejoinWhenUnhealthy, "another turn"),
    (Sabotage::IgnoreOnStopFailure, "--on-stop failed"),
    (Sabotage::WinWithoutComparing, "two jobs"),
    (Sabotage::HideRenewals, "two jobs"),
    (Sabotage::SendOldControlsWithWin, "during a pause"),
    (Sabotage::ForgetSightings, "two jobs"),
    (Sabotage::HideEpoch, "two jobs"),
    (Sabotage::CountWinInNextEpoch, "two jobs"),
];

impl Sabotage {
    /// It saves time not to run the others.
    pub fn can_matter_in(self, scenario: &Scenario) -> bool {
        let has_rounds = scenario.timetable.is_some();
        match self {
            Self::SkipSecondReceiptCheck | Self::LetForcedRunUseUpRound => has_rounds,
            Self::ForgetOthersAttempts => has_rounds && scenario.retries > 0,
            Self::HideFailure => has_rounds && scenario.shares_status,
            Self::IgnoreLateness | Self::CompareOtherHostsCommands => has_rounds,
            Self::IgnoreCommand => scenario.disagreement == Some(Disagreement::CopiedLine),
            Self::IgnoreZone => scenario.disagreement == Some(Disagreement::Zones),
            Self::IgnoreRetryDelay => has_rounds && scenario.retry_delay.is_some(),
            Self::OutstayRound => has_rounds && scenario.is_gentle,
            Self::ReadPauseBeforeWin | Self::TrustStoredPause => {
                scenario.is_steered && !scenario.is_gentle
            }
            Self::PauseWithoutWaiting | Self::IgnoreDrain | Self::IgnoreSuccessor => {
                scenario.is_steered
            }
            Self::IgnoreStepDown => scenario.is_steered && scenario.is_gentle,
            Self::LeaveSlotUnentered => scenario.is_steered && scenario.has_slots,
            Self::ShareSlot => scenario.has_slots,
            Self::HalveCampaignDelay => scenario.has_campaign_delay,
            Self::IgnoreOnlyIf => scenario.checks.only_if.is_some(),
            Self::RejoinWhenUnhealthy => scenario.checks.health.is_some() && scenario.rejoin,
            Self::IgnoreOnStopFailure => scenario.has_on_stop,
            Self::HideRenewals => scenario.swaps == Some(Timer::Candidates),
            Self::SendOldControlsWithWin => {
                scenario.swaps.is_some() && scenario.is_steered && !scenario.is_gentle
            }
            Self::WinWithoutComparing
            | Self::ForgetSightings
            | Self::HideEpoch
            | Self::CountWinInNextEpoch => {
                scenario.swaps.is_some() && !has_rounds && !scenario.is_gentle
            }
            Self::ResignEarly | Self::GiveUpOnStuckProcess => true,
            Self::CountFromReply
            | Self::DropMargin
            | Self::IgnoreDeposition
            | Self::IgnoreRetryAfter
            | Self::TakeRefusalForHiccup => !has_rounds && !scenario.is_gentle,
        }
    }
}

impl World {
    /// The rules have seen the true one.
    pub fn tampered_event(&self, index: usize, mut event: Event) -> Event {
        let Some(sabotage) = self.sabotage else {
            return event;
        };
        let clock = self.hosts[self.processes[index].host].clock;
        match (sabotage, &mut event) {
            (
                Sabotage::CountFromReply,
                Event::Campaigned(Ok(Campaign::Won(grant)), _)
                | Event::Renewed(Ok(Renewal::Renewed(grant))),
            ) => grant.counted_from = clock.read(self.now),
            (Sabotage::IgnoreDeposition, Event::Renewed(Ok(Renewal::Lost)))
            | (Sabotage::IgnoreOnStopFailure, Event::Job(Progress::OnStopFailed(_))) => {
                return Event::Timer;
            }
            (Sabotage::GiveUpOnStuckProcess, Event::Job(progress @ Progress::Stuck)) => {
                *progress = Progress::Gone(Outcome::TooLate);
            }
            (Sabotage::IgnoreRetryAfter, Event::Campaigned(Err(failure), _)) => {
                failure.retry_after = None;
            }
            (Sabotage::TakeRefusalForHiccup, Event::Campaigned(Err(failure), _)) => {
                failure.kind = FailureKind::Transient;
            }
            (Sabotage::HideFailure, Event::ReceiptsRead(Ok(receipts))) => {
                receipts.iter_mut().for_each(|receipt| receipt.status = 0);
            }
            (
                Sabotage::IgnoreLateness | Sabotage::IgnoreCommand | Sabotage::IgnoreZone,
                Event::ReceiptsRead(Ok(receipts)),
            ) => {
                receipts.iter_mut().for_each(|receipt| receipt.job = None);
            }
            (Sabotage::CompareOtherHostsCommands, Event::ReceiptsRead(Ok(receipts))) => {
                for job in receipts
                    .iter_mut()
                    .filter_map(|receipt| receipt.job.as_mut())
                {
                    job.host = format!("h{}", self.processes[index].host);
                }
            }
            (Sabotage::IgnoreOnlyIf, Event::Checked(Hook::OnlyIf, result)) => *result = Ok(()),
            (
                Sabotage::RejoinWhenUnhealthy,
                Event::Job(Progress::Gone(Outcome::Ran {
                    stopped: Some(reason @ StopReason::Unhealthy),
                    ..
                })),
            ) => *reason = StopReason::LeaseExpiring,
            (_, Event::ControlsRead(Ok(controls)) | Event::Amended(Ok(controls))) => {
                tamper_with_controls(sabotage, controls);
            }
            _ => {}
        }
        event
    }

    /// The rules see the false one.
    pub fn tampered_action(&self, index: usize, mut action: Action) -> Action {
        match (self.sabotage, &mut action) {
            (
                Some(Sabotage::DropMargin),
                Action::Start { deadline, .. } | Action::Extend(deadline),
            ) => drop_margin(deadline),
            (Some(Sabotage::ShareSlot), Action::Start { slot, .. }) => *slot = 0,
            (
                Some(Sabotage::LetForcedRunUseUpRound),
                Action::Ask {
                    request: Request::Record(_, receipt),
                    ..
                },
            ) => receipt.tick = self.processes[index].settings.rounds.as_ref().unwrap().tick,
            _ => {}
        }
        action
    }
}

fn tamper_with_controls(sabotage: Sabotage, controls: &mut Controls) {
    let requests: Vec<_> = controls.step_downs().cloned().collect();
    match sabotage {
        Sabotage::ForgetOthersAttempts if controls.failed_attempts() > 0 => {
            *controls = Controls::empty(controls.now);
        }
        Sabotage::IgnoreRetryDelay => controls.now = controls.now + Duration::from_secs(3600),
        Sabotage::IgnoreDrain => {
            let mut pause = controls.pause().cloned();
            pause.iter_mut().for_each(|pause| pause.drain = false);
            controls.set_pause(pause);
        }
        Sabotage::IgnoreStepDown => {
            for mut request in requests {
                request.term = Term(0);
                controls.add_step_down(request);
            }
        }
        Sabotage::IgnoreSuccessor => {
            for mut request in requests {
                request.to = None;
                controls.add_step_down(request);
            }
        }
        _ => {}
    }
}

fn drop_margin(deadline: &mut Deadline) {
    let margin = (deadline.backstop_at - deadline.kill_at) * 2;
    deadline.stop_at = deadline.stop_at + margin;
    deadline.kill_at = deadline.kill_at + margin;
    deadline.backstop_at = deadline.backstop_at + margin;
}
