//! The state of a pool, and the rules that change it.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::oneshot;

use super::{Borrower, Kind, Lease, Pooled, Refusal, Request, ReservationId, Route, VersionId, VersionSpec};

type Answer<T> = Result<Lease<T>, Refusal>;

/// Ordered as waiters are served: by priority, and then by arrival.
type Queue<T> = BTreeMap<Turn, (Request<'static, T>, oneshot::Sender<Answer<T>>)>;
type Turn = (u8, u64);

/// The instance in whose own queue a waiter is, if any, and where.
pub(super) type Place = (Option<u64>, Turn);

/// After every change, no waiter could have an instance that has room.
pub(super) struct State<T: Pooled> {
    /// Those that are not down, oldest first.
    versions: Vec<(VersionSpec, Route)>,
    /// Sorted by id.
    entries: Vec<Entry<T>>,
    /// Those for whom more than one instance would do.
    queue: Queue<T>,
    arrivals: u64,
    /// The instances that are doing a unit of work, which are all of one version.
    working: BTreeMap<u64, VersionId>,
    /// How many of the waiters, in every queue, are calls.
    pub callers: usize,
    pub answers: Vec<(oneshot::Sender<Answer<T>>, Answer<T>)>,
    /// Somebody is to be told of the next change.
    pub is_watched: bool,
}

/// One instance.
pub(super) struct Entry<T: Pooled> {
    pub is_open: bool,
    pub reservation: Option<ReservationId>,
    id: u64,
    instance: Arc<T>,
    version: VersionId,
    is_closed: bool,
    capacity: u32,
    taken: u32,
    /// How many of its leases a drain waits for.
    calls: u32,
    loans: Vec<(Borrower, u32)>,
    /// Those for whom no other instance will do.
    queue: Queue<T>,
}

impl<T: Pooled> Entry<T> {
    pub fn lend(&mut self, borrower: Borrower) {
        match self.loans.iter_mut().find(|(holder, _)| *holder == borrower) {
            Some((_, count)) => *count += 1,
            None => self.loans.push((borrower, 1)),
        }
    }

    pub fn take_back(&mut self, borrower: Borrower) {
        self.loans.retain_mut(|(holder, count)| {
            *count -= u32::from(*holder == borrower);
            *count > 0
        });
    }

    fn has_lent_to(&self, request: &Request<'_, T>) -> bool {
        request.caller.is_some_and(|(_, caller)| self.loans.iter().any(|(holder, _)| caller.blocks(*holder)))
    }

    fn is_needed(&self, but_for: u32) -> bool {
        let is_awaited = self.queue.values().any(|(request, _)| request.kind == Kind::Call);
        self.calls > but_for || is_awaited || !self.loans.is_empty() || self.reservation.is_some()
    }

    /// How much of the capacity, and how many calls, a lease of this kind counts for.
    fn weight(&self, kind: Kind) -> (u32, u32) {
        (if kind == Kind::Exclusive { self.capacity } else { 1 }, matches!(kind, Kind::Call | Kind::Destructor).into())
    }

    fn lease(&mut self, kind: Kind) -> Lease<T> {
        let (taken, calls) = self.weight(kind);
        (self.taken, self.calls) = (self.taken + taken, self.calls + calls);
        Lease { instance: self.instance.clone(), kind }
    }

    /// Whether it would do, once it has room, for a request that is for any instance of `version`.
    fn suits(&self, request: &Request<'_, T>, version: Option<VersionId>) -> bool {
        Some(self.version) == version
            && self.reservation.is_none()
            && (self.is_open || self.has_lent_to(request))
            && request.filter.as_ref().is_none_or(|filter| filter(&self.instance))
    }
}

impl<T: Pooled> State<T> {
    pub fn new() -> Self {
        let (versions, entries, queue, working, answers) = Default::default();
        Self { versions, entries, queue, arrivals: 0, working, callers: 0, answers, is_watched: false }
    }

    fn index(&self, id: u64) -> Option<usize> {
        self.entries.binary_search_by_key(&id, |entry| entry.id).ok()
    }

    fn of(&self, version: VersionId) -> impl Iterator<Item = &Entry<T>> + Clone {
        self.entries.iter().filter(move |entry| entry.version == version)
    }

    fn is_paused(&self, version: VersionId) -> bool {
        self.versions.iter().any(|(spec, route)| spec.id == version && matches!(route, Route::Paused(_)))
    }

    /// Two versions never work at once: the old one's last unit ends before the new one's first begins.
    fn may_work(&self, version: VersionId) -> bool {
        let is_passed = self.versions.iter().any(|(spec, route)| spec.id > version && *route == Route::Open);
        !self.is_paused(version) && !is_passed && self.working.values().next().is_none_or(|it| *it == version)
    }

    fn lease(&mut self, index: usize, kind: Kind) -> Lease<T> {
        let entry = &mut self.entries[index];
        if kind == Kind::Work {
            self.working.insert(entry.id, entry.version);
        }
        entry.lease(kind)
    }

    fn end_work(&mut self, id: u64) {
        if self.working.remove(&id).is_some_and(|version| self.versions.iter().any(|(spec, _)| spec.id != version)) {
            self.reconsider();
        }
    }

    /// The version that should take a request for any instance, or `None` if it must wait for one that will.
    fn target(&self, request: &Request<'_, T>) -> Result<Option<VersionId>, Refusal> {
        let fits = |spec: &VersionSpec| request.caller.is_none_or(|(caller, _)| !spec.excluded.contains(&caller));
        let would_do = |spec: &VersionSpec| fits(spec) && request.version.is_none_or(|version| version == spec.id);
        let mut candidates = self.versions.iter().rev().filter(|(spec, _)| would_do(spec));
        let (newest, newest_route) = candidates.clone().next().ok_or(Refusal::Down)?;
        if self.versions.len() == 1 && *newest_route == Route::Open {
            return Ok(Some(newest.id));
        }
        let find = |wanted: Route| candidates.clone().find(|(_, route)| *route == wanted);
        let is_tied = request.version.is_some() || self.versions.iter().any(|(spec, _)| !fits(spec));
        let found = (candidates.clone().find(|(spec, _)| self.of(spec.id).any(|entry| entry.has_lent_to(request))))
            .or_else(|| find(Route::Paused(request.operation?)))
            .or_else(|| find(Route::Open));
        let found = found.or_else(|| candidates.find(|(_, route)| is_tied && *route == Route::Draining));
        Ok(found.map(|(spec, _)| spec.id))
    }

    /// Whether a request that needs this very instance may enter it now.
    fn admits(&self, entry: &Entry<T>, request: &Request<'_, T>) -> bool {
        match request.kind {
            Kind::Exclusive => entry.taken == 0 && entry.loans.is_empty(),
            Kind::Work if !self.may_work(entry.version) => false,
            _ => entry.taken < entry.capacity && entry.reservation.is_none_or(|held| Some(held) == request.reservation),
        }
    }

    pub fn add(&mut self, version: VersionId, instance: &Arc<T>, capacity: u32) -> Lease<T> {
        let (id, instance, (loans, queue)) = (instance.id(), instance.clone(), Default::default());
        let (is_open, is_closed, reservation) = (false, false, None);
        let entry = Entry {
            is_open,
            reservation,
            id,
            instance,
            version,
            is_closed,
            capacity,
            taken: 0,
            calls: 0,
            loans,
            queue,
        };
        let index = self.entries.partition_point(|other| other.id < id);
        self.entries.insert_mut(index, entry).lease(Kind::Exclusive)
    }

    /// Answers a request, or else queues it.
    #[inline]
    pub fn enter(&mut self, request: &Request<'_, T>) -> Result<Answer<T>, (Place, oneshot::Receiver<Answer<T>>)> {
        let is_call = request.kind == Kind::Call;
        let limit = self.versions.last().map_or(0, |(spec, _)| spec.queue_limit as usize);
        match self.choose(request) {
            Ok(Some(index)) => return Ok(Ok(self.lease(index, request.kind))),
            Ok(None) if is_call && self.callers >= limit => return Ok(Err(Refusal::Full)),
            Ok(None) => {}
            Err(refusal) => return Ok(Err(refusal)),
        }
        let priority = match request.kind {
            _ if request.reservation.is_some() => 0,
            Kind::Check | Kind::Hook | Kind::Destructor => 1,
            Kind::Call | Kind::Work => 2,
            Kind::Exclusive => 3,
        };
        self.arrivals += 1;
        self.callers += usize::from(is_call);
        let (turn, (reply, answer)) = ((priority, self.arrivals), oneshot::channel());
        let Request { kind, instance, version, reservation, caller, operation, .. } = *request;
        let filter = request.filter.clone();
        let kept = Request { kind, instance, version, filter, reservation, held: &[], caller, operation };
        self.queue_of(instance).insert(turn, (kept, reply));
        Err(((instance, turn), answer))
    }

    /// Returns the instance to take, or `None` if the request must wait.
    #[inline]
    fn choose(&self, request: &Request<'_, T>) -> Result<Option<usize>, Refusal> {
        let is_held_above = |entry: &Entry<T>| {
            entry.reservation != request.reservation && entry.reservation.is_some_and(|it| request.held.contains(&it))
        };
        if let Some(id) = request.instance {
            let index = self.index(id).ok_or(Refusal::Gone)?;
            let entry = &self.entries[index];
            // Otherwise callers that keep calling its resources would hold off its stop for ever.
            return if entry.is_closed && request.kind == Kind::Call && !entry.has_lent_to(request) {
                Err(Refusal::Gone)
            } else if is_held_above(entry) {
                Err(Refusal::Reserved)
            } else {
                Ok(self.admits(entry, request).then_some(index))
            };
        }
        let target = self.target(request)?;
        let mut least_busy: Option<(u32, usize)> = None;
        for (index, entry) in self.entries.iter().enumerate() {
            if entry.taken < entry.capacity && entry.suits(request, target) {
                if entry.taken == 0 {
                    return Ok(Some(index));
                }
                least_busy = least_busy.into_iter().chain([(entry.taken, index)]).min();
            }
        }
        let is_all_held = |(spec, _): &(VersionSpec, Route)| {
            Some(spec.id) == target
                && self.of(spec.id).filter(|it| is_held_above(it)).count() >= spec.instances as usize
        };
        match least_busy {
            None if !request.held.is_empty() && self.versions.iter().any(is_all_held) => Err(Refusal::Reserved),
            found => Ok(found.map(|(_, index)| index)),
        }
    }

    fn queue_of(&mut self, instance: Option<u64>) -> &mut Queue<T> {
        match instance.and_then(|id| self.index(id)) {
            Some(index) => &mut self.entries[index].queue,
            None => &mut self.queue,
        }
    }

    pub fn leave(&mut self, (instance, turn): Place) {
        let left = self.queue_of(instance).remove(&turn);
        self.callers -= usize::from(left.is_some_and(|(request, _)| request.kind == Kind::Call));
    }

    #[inline]
    pub fn release(&mut self, id: u64, kind: Kind) {
        if kind == Kind::Work {
            self.end_work(id);
        }
        self.update(id, |entry| {
            let (taken, calls) = entry.weight(kind);
            (entry.taken, entry.calls) = (entry.taken - taken, entry.calls - calls);
        });
    }

    #[inline]
    pub fn update(&mut self, id: u64, change: impl FnOnce(&mut Entry<T>)) {
        let Some(index) = self.index(id) else { return };
        let entry = &mut self.entries[index];
        let borrowers = entry.loans.len();
        change(entry);
        // A loan decides which version its borrower's other calls go to.
        if entry.loans.len() != borrowers && self.versions.len() > 1 {
            self.reconsider();
        } else if !entry.queue.is_empty() || !self.queue.is_empty() {
            self.fill(index);
        }
    }

    pub fn close(&mut self, id: u64) {
        self.update(id, |entry| (entry.is_open, entry.is_closed) = (false, true));
    }

    /// Returns the instance, and whether it was in use.
    pub fn remove(&mut self, id: u64) -> Option<(Arc<T>, bool)> {
        let entry = self.entries.remove(self.index(id)?);
        self.refuse(entry.queue, Refusal::Gone);
        self.end_work(id);
        if !entry.loans.is_empty() {
            self.reconsider();
        }
        Some((entry.instance, entry.taken > 0))
    }

    pub fn route(&mut self, version: &VersionSpec, route: Route) {
        self.versions.retain(|(spec, _)| spec.id != version.id);
        if route != Route::Down {
            self.versions.push((version.clone(), route));
            self.versions.sort_by_key(|(spec, _)| spec.id);
        }
        self.reconsider();
    }

    pub fn forget_loans(&mut self, version: VersionId) {
        self.entries.iter_mut().filter(|entry| entry.version == version).for_each(|entry| entry.loans.clear());
        self.reconsider();
    }

    pub fn reservation(&self, id: u64) -> Option<ReservationId> {
        self.entries[self.index(id)?].reservation
    }

    /// A version that is to stop need not be free of work and hooks, which its stop waits for. A paused one must be.
    pub fn is_idle(&self, version: VersionId) -> bool {
        let is_paused = self.is_paused(version);
        let waits = |request: &Request<'_, T>| request.kind == Kind::Call && self.target(request) == Ok(Some(version));
        !self.of(version).any(|entry| entry.is_needed(0) || is_paused && entry.taken > 0)
            && !self.queue.values().any(|(request, _)| waits(request))
    }

    pub fn is_unneeded(&self, id: u64, but_for: u32) -> bool {
        self.index(id).is_none_or(|index| !self.entries[index].is_needed(but_for))
    }

    pub fn instances(&self) -> impl Iterator<Item = &Arc<T>> {
        self.entries.iter().map(|entry| &entry.instance)
    }

    pub fn is_wanted(&self, id: u64) -> bool {
        let is_wanted =
            |it: &Entry<T>| !it.queue.is_empty() || self.is_paused(it.version) || self.next_shared(it).is_some();
        self.index(id).is_some_and(|index| is_wanted(&self.entries[index]))
    }

    /// Looks at every waiter again, after a change in which version takes whom.
    fn reconsider(&mut self) {
        let queue = std::mem::take(&mut self.queue);
        let (kept, refused) = queue.into_iter().partition(|(_, (request, _))| self.target(request).is_ok());
        self.queue = kept;
        self.refuse(refused, Refusal::Down);
        (0..self.entries.len()).for_each(|index| self.fill(index));
    }

    /// Gives an instance to as many waiters as it has room for.
    fn fill(&mut self, index: usize) {
        while let entry = &self.entries[index]
            && entry.taken < entry.capacity
            && let own = entry.queue.iter().find(|(_, (request, _))| self.admits(entry, request))
            && let Some(turn) = own.map(|(turn, _)| *turn).into_iter().chain(self.next_shared(entry)).min()
            && let Some((request, reply)) = self.entries[index].queue.remove(&turn).or_else(|| self.queue.remove(&turn))
        {
            self.callers -= usize::from(request.kind == Kind::Call);
            let lease = self.lease(index, request.kind);
            self.answers.push((reply, Ok(lease)));
        }
    }

    fn next_shared(&self, entry: &Entry<T>) -> Option<Turn> {
        let mut waiters = self.queue.iter().take_while(|_| entry.reservation.is_none());
        let suits = |request: &Request<'_, T>| self.target(request).is_ok_and(|target| entry.suits(request, target));
        waiters.find(|(_, (request, _))| suits(request)).map(|(turn, _)| *turn)
    }

    fn refuse(&mut self, queue: Queue<T>, refusal: Refusal) {
        for (request, reply) in queue.into_values() {
            self.callers -= usize::from(request.kind == Kind::Call);
            self.answers.push((reply, Err(refusal)));
        }
    }
}
