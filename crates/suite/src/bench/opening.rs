//! Starts and ends the children of a visit: the device, its ceilings, the peers and the trace.

use crosskern_harness::Workload;
use crosskern_report::{Ceilings, Device, Peer, Run, Topic};

use super::visit::{Host, SET_UP, Visit};
use crate::event::Observer;
use crate::peers::{self, Interface, Python};
use crate::process::{Child, Heard};
use crate::protocol::Request;
use crate::trace::Traced;
use crate::{Event, Failure};

impl Visit<'_> {
    /// Whether a child has the device open, or opens it now. A refusal is not held against it.
    pub fn opens(&mut self, run: &mut Run, observer: &mut Observer<'_>) -> bool {
        let child = self.ready_child(&mut run.devices[self.index], observer);
        self.child = child.ok();
        self.child.is_some()
    }

    /// Ends the running child and gives what it has traced. A child that died took its trace along.
    pub fn close(&mut self) -> Result<Vec<Traced>, Failure> {
        let Some(mut child) = self.child.take().filter(|_| self.is_traced()) else {
            return Ok(Vec::new());
        };
        let reply = child.ask(&Request::FinishTrace, SET_UP, &mut |_| {});
        let traces = reply.unwrap_or_else(|death| Err(death.to_string()));
        let id = &self.device.record.id;
        traces.map_err(|reason| Failure::Failed(format!("no trace of {id}: {reason}")))
    }

    fn is_traced(&self) -> bool {
        self.plan.traced && matches!(self.host, Host::Own)
    }

    /// The libraries that the agenda needs.
    fn peers(&self) -> impl Iterator<Item = Peer> {
        let has_ladder = self.agenda.studies.contains_key(&Topic::MatmulLadder);
        peers::of_backend(&self.device.record.backend, move |interface| {
            let mut entries = self.agenda.entries.iter();
            (self.with_peers && entries.any(|it| interface.serves(&it.workload)))
                || (has_ladder && interface == Interface::Blas)
        })
    }

    /// The variants of the libraries that have calls for `workload`.
    pub(super) fn peers_on(&self, workload: &Workload) -> impl Iterator<Item = String> {
        peers::of_backend(&self.device.record.backend, |it| it.serves(workload))
            .map(|peer| peer.variant)
    }

    /// The running Python child or a fresh one, unless `record` says, or comes to say, why not.
    pub(super) fn ready_python(
        &mut self,
        python: Python,
        record: &mut Device,
        observer: &mut Observer<'_>,
    ) -> Option<Child> {
        let blank = python.record();
        let has_failed = |it: &Peer| it.variant == blank.variant && it.unavailable.is_some();
        if self.child.is_some() || record.peers.iter().any(has_failed) {
            return self.child.take();
        }
        observer(Event::Activity(&format!(
            "{} loading {}",
            record.id, blank.name
        )));
        let start = || {
            let unwritten = |error| format!("its script cannot be written: {error}");
            // Python has read its script once it answers, so no later kill can leave the folder.
            let (launcher, _folder) = python.launcher(record).map_err(unwritten)?;
            let variant = blank.variant.clone();
            let loaded = launcher.start().and_then(|mut child| {
                let peer = child.ask(&Request::LoadPeer { variant }, SET_UP, &mut |_| {})?;
                Ok((Some(child), peer))
            });
            loaded.map_err(|death| format!("{death}; {}", python.cure()))
        };
        let (child, peer) = start().unwrap_or_else(|reason| {
            let unavailable = Some(reason);
            (
                None,
                Peer {
                    unavailable,
                    ..blank
                },
            )
        });
        note_peer(peer, record, observer);
        child
    }

    /// The running child, or a fresh one with the peers loaded. What it learns goes to `record`.
    pub(super) fn ready_child(
        &mut self,
        record: &mut Device,
        observer: &mut Observer<'_>,
    ) -> Result<Child, Failure> {
        if let Some(child) = self.child.take() {
            return Ok(child);
        }
        if let Some(failure) = &self.refusal {
            return Err(failure.clone());
        }
        // A step that kills its child is noted in the record, and so is not taken again.
        loop {
            observer(Event::Activity(&format!("{} opening", record.id)));
            let mut child = self.launcher.open(&record.id, observer)?;
            if self.measure_ceilings(&mut child, record, observer)
                && self.load_peers(&mut child, record, observer)
            {
                if self.is_traced() {
                    let started = child.ask::<()>(&Request::StartTrace, SET_UP, &mut |_| {});
                    started.map_err(|death| Failure::Failed(format!("no trace: {death}")))?;
                }
                return Ok(child);
            }
        }
    }

    /// Says whether the child is fit for more.
    fn measure_ceilings(
        &self,
        child: &mut Child,
        record: &mut Device,
        observer: &mut Observer<'_>,
    ) -> bool {
        // Studies compare their variants with each other.
        let only_studies = self.agenda.entries.is_empty() && self.agenda.kernels.is_empty();
        if only_studies || !self.plan.ceilings || record.ceilings != Ceilings::default() {
            return true;
        }
        let id = &self.device.record.id;
        observer(Event::Activity(&format!("{id} measuring ceilings")));
        let patience = self.patience(0).max(SET_UP);
        let reply = child.ask(
            &Request::Ceilings,
            patience,
            &mut Heard::relay(id, observer),
        );
        record.ceilings = reply.unwrap_or_else(|death| Ceilings {
            reason: Some(format!("all ({death})")),
            ..Ceilings::default()
        });
        record.ceilings.reason.is_none()
    }

    /// Says whether the child is fit for more.
    fn load_peers(
        &self,
        child: &mut Child,
        record: &mut Device,
        observer: &mut Observer<'_>,
    ) -> bool {
        let id = &self.device.record.id;
        for blank in self.peers() {
            let known = record.peers.iter().position(|p| p.variant == blank.variant);
            if known.is_some_and(|known| record.peers[known].unavailable.is_some()) {
                continue;
            }
            observer(Event::Activity(&format!("{id} loading {}", blank.name)));
            let variant = blank.variant.clone();
            let request = Request::LoadPeer { variant };
            let patience = self.patience(0).max(SET_UP);
            let reply = child.ask(&request, patience, &mut Heard::relay(id, observer));
            let alive = reply.is_ok();
            let peer = reply.unwrap_or_else(|death| Peer {
                unavailable: Some(format!("while it loaded, {death}; use another build of it")),
                ..blank
            });
            note_peer(peer, record, observer);
            if !alive {
                return false;
            }
        }
        true
    }
}

/// Records what became of loading a peer, and tells the user if it is missing.
fn note_peer(peer: Peer, record: &mut Device, observer: &mut Observer<'_>) {
    if let Some(reason) = &peer.unavailable {
        observer(Event::Notice(&format!(
            "{}: no {}: {reason}",
            record.id, peer.name
        )));
    }
    match record
        .peers
        .iter_mut()
        .find(|old| old.variant == peer.variant)
    {
        Some(old) => *old = peer,
        None => record.peers.push(peer),
    }
}
