//! The pool's state, and the rules that change it.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::oneshot;

use super::{Class, Lease, Refusal, Want};
use crate::call::ClaimId;
use crate::instance::{CheckId, Instance};

type Answer = Result<Lease, Refusal>;
pub(super) type Replies = Vec<(oneshot::Sender<Answer>, Answer)>;

/// Ordered as waiters are served.
type Queue = BTreeMap<Turn, Waiter>;
type Turn = (Class, u64);

/// Which queue a waiter is in, and where.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    instance: Option<u64>,
    turn: Turn,
}

pub(super) enum Entered {
    Answered(Answer),
    Queued(Place, oneshot::Receiver<Answer>),
}

struct Waiter {
    reply: oneshot::Sender<Answer>,
    is_caller: bool,
    check: Option<CheckId>,
    key: Option<ClaimId>,
}

pub(super) struct Seat {
    pub open: bool,
    pub claim: Option<ClaimId>,
    instance: Arc<Instance>,
    capacity: u32,
    taken: u32,
    /// Those for whom no other instance will do.
    queue: Queue,
}

/// Whether an instance may yet come.
#[derive(Default)]
pub(super) struct Outlook {
    pub is_wanted_up: bool,
    pub is_handing_over: bool,
    pub is_retired: bool,
}

/// After every change, no waiter could have a seat that has room.
pub(super) struct Seats {
    seats: Vec<Seat>,
    /// Those for whom any open instance will do.
    queue: Queue,
    outlook: Outlook,
    turns: u64,
    /// How many of the waiters, in every queue, are calls or requests.
    pub callers: usize,
    most_callers: usize,
}

impl Seat {
    fn lease(&mut self, class: Class) -> Lease {
        let weight = if class == Class::Stop { self.capacity } else { 1 };
        self.taken += weight;
        Lease { instance: self.instance.clone(), weight }
    }

    /// Whether one who needs this very instance may enter now.
    fn admits(&self, class: Class, key: Option<ClaimId>) -> bool {
        match class {
            Class::Stop => self.taken == 0,
            _ => self.taken < self.capacity && self.claim.is_none_or(|claim| Some(claim) == key),
        }
    }

    /// Whether it would do for one who could use any instance, once it has room.
    fn suits(&self, check: Option<&CheckId>) -> bool {
        self.open && self.claim.is_none() && check.is_none_or(|check| self.instance.has_check(check))
    }

    fn next_own(&self) -> Option<Turn> {
        let admitted = |(turn, waiter): (&Turn, &Waiter)| self.admits(turn.0, waiter.key).then_some(*turn);
        match self.claim {
            None => self.queue.first_key_value().and_then(admitted),
            Some(_) => {
                self.queue.range(..(Class::Urgent, 0)).chain(self.queue.range((Class::Stop, 0)..)).find_map(admitted)
            }
        }
    }
}

impl Seats {
    pub fn new(most_callers: usize) -> Self {
        Self { seats: Vec::new(), queue: Queue::new(), outlook: Outlook::default(), turns: 0, callers: 0, most_callers }
    }

    pub fn add(&mut self, instance: &Arc<Instance>, capacity: u32) -> Lease {
        let instance = instance.clone();
        let seat = Seat { open: false, claim: None, instance, capacity, taken: 0, queue: Queue::new() };
        self.seats.push_mut(seat).lease(Class::Stop)
    }

    pub fn enter(&mut self, want: &Want<'_>) -> Entered {
        let class = if want.key.is_some() { Class::Reserved } else { want.class };
        let seat = match self.choose(want, class) {
            Ok((Some(seat), true)) => return Entered::Answered(Ok(self.seats[seat].lease(class))),
            Ok(_) if want.is_caller && self.callers >= self.most_callers => {
                return Entered::Answered(Err(Refusal::Full));
            }
            Ok((seat, _)) => seat.map(|seat| &mut self.seats[seat]),
            Err(refusal) => return Entered::Answered(Err(refusal)),
        };
        self.turns += 1;
        self.callers += usize::from(want.is_caller);
        let place = Place { instance: want.instance.map(|instance| instance.id), turn: (class, self.turns) };
        let (reply, answer) = oneshot::channel();
        let waiter = Waiter { reply, is_caller: want.is_caller, check: want.check.cloned(), key: want.key };
        seat.map_or(&mut self.queue, |seat| &mut seat.queue).insert(place.turn, waiter);
        Entered::Queued(place, answer)
    }

    /// The seat to take or wait for, if it is any in particular, and whether it can be taken now.
    fn choose(&self, want: &Want<'_>, class: Class) -> Result<(Option<usize>, bool), Refusal> {
        let is_chained = |seat: &Seat| seat.claim != want.key && seat.claim.is_some_and(|it| want.chain.contains(&it));
        if let Some(instance) = want.instance {
            let index = self.index(instance.id).ok_or(Refusal::Dead)?;
            let seat = &self.seats[index];
            return if is_chained(seat) {
                Err(Refusal::Reserved)
            } else {
                Ok((Some(index), seat.admits(class, want.key)))
            };
        }
        let mut least_busy: Option<(u32, usize)> = None;
        for (index, seat) in self.seats.iter().enumerate() {
            if seat.taken < seat.capacity && seat.suits(want.check) {
                if seat.taken == 0 {
                    return Ok((Some(index), true));
                }
                least_busy = least_busy.into_iter().chain([(seat.taken, index)]).min();
            }
        }
        let size = self.seats.first().map(|seat| seat.instance.version.settings.instances.unwrap_or(1) as usize);
        match least_busy {
            Some((_, index)) => Ok((Some(index), true)),
            None if !self.is_worth_waiting() => Err(Refusal::Down),
            None if size == Some(self.seats.len()) && self.seats.iter().all(is_chained) => Err(Refusal::Reserved),
            None => Ok((None, false)),
        }
    }

    pub fn leave(&mut self, place: Place, replies: &mut Replies) {
        let seat = place.instance.and_then(|id| self.index(id));
        let queue = seat.map_or(&mut self.queue, |seat| &mut self.seats[seat].queue);
        self.callers -= usize::from(queue.remove(&place.turn).is_some_and(|waiter| waiter.is_caller));
        if let Some(seat) = seat {
            self.fill(seat, replies);
        }
    }

    pub fn release(&mut self, id: u64, weight: u32, replies: &mut Replies) {
        if let Some(index) = self.index(id) {
            self.seats[index].taken -= weight;
            self.fill(index, replies);
        }
    }

    pub fn update(&mut self, id: u64, replies: &mut Replies, change: impl FnOnce(&mut Seat)) {
        if let Some(index) = self.index(id) {
            change(&mut self.seats[index]);
            self.fill(index, replies);
            self.expect(replies, |_| {});
        }
    }

    pub fn remove(&mut self, id: u64, replies: &mut Replies) -> bool {
        let Some(index) = self.index(id) else { return false };
        let seat = self.seats.remove(index);
        self.refuse(seat.queue, Refusal::Dead, replies);
        self.expect(replies, |_| {});
        seat.taken > 0
    }

    pub fn expect(&mut self, replies: &mut Replies, change: impl FnOnce(&mut Outlook)) {
        change(&mut self.outlook);
        if !self.is_worth_waiting() {
            let queue = std::mem::take(&mut self.queue);
            self.refuse(queue, Refusal::Down, replies);
        }
    }

    pub fn is_wanted(&self, id: u64) -> bool {
        self.seat(id).is_some_and(|seat| !seat.queue.is_empty() || self.next_shared(seat).is_some())
    }

    pub fn seat(&self, id: u64) -> Option<&Seat> {
        self.index(id).map(|index| &self.seats[index])
    }

    fn is_worth_waiting(&self) -> bool {
        let Outlook { is_wanted_up, is_handing_over, is_retired } = self.outlook;
        (is_wanted_up || is_handing_over) && !is_retired || self.seats.iter().any(|seat| seat.open)
    }

    /// Gives a seat to as many waiters as it has room for.
    fn fill(&mut self, index: usize, replies: &mut Replies) {
        while let seat = &self.seats[index]
            && seat.taken < seat.capacity
            && let Some(turn) = seat.next_own().into_iter().chain(self.next_shared(seat)).min()
            && let Some(waiter) = self.seats[index].queue.remove(&turn).or_else(|| self.queue.remove(&turn))
        {
            self.callers -= usize::from(waiter.is_caller);
            replies.push((waiter.reply, Ok(self.seats[index].lease(turn.0))));
        }
    }

    fn next_shared(&self, seat: &Seat) -> Option<Turn> {
        let mut waiters = self.queue.iter().take_while(|_| seat.suits(None));
        waiters.find(|(_, waiter)| seat.suits(waiter.check.as_ref())).map(|(turn, _)| *turn)
    }

    fn refuse(&mut self, queue: Queue, refusal: Refusal, replies: &mut Replies) {
        for waiter in queue.into_values() {
            self.callers -= usize::from(waiter.is_caller);
            replies.push((waiter.reply, Err(refusal)));
        }
    }

    fn index(&self, id: u64) -> Option<usize> {
        self.seats.iter().position(|seat| seat.instance.id == id)
    }
}
