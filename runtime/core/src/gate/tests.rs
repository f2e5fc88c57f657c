use super::*;

const ANSWERED: RateFeedback = RateFeedback {
    answered: true,
    throttled: false,
    pause: None,
    unavailable: false,
    outage: None,
};
const THROTTLED: RateFeedback = RateFeedback {
    answered: false,
    throttled: true,
    pause: None,
    unavailable: false,
    outage: None,
};

fn at(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn enter(gate: &mut Gate, session: &str, tickets: impl IntoIterator<Item = Ticket>) {
    for ticket in tickets {
        gate.enqueue(ticket, SessionId(session.into()), Digest::of("prefix"));
    }
}

/// A gate whose provider has the prefix already.
fn warm(ceiling: usize) -> Gate {
    let mut gate = Gate::new(ceiling);
    gate.mark_warm(Digest::of("prefix"), at(0));
    gate
}

#[test]
fn a_new_prefix_is_sent_once_before_the_rest_follow() {
    let mut gate = Gate::new(100);
    enter(&mut gate, "a", 1..=4);
    gate.enqueue(9, SessionId("b".into()), Digest::of("another"));
    assert_eq!(gate.admit(at(0)), [1, 9]);
    gate.remove(2, RateFeedback::default(), at(1));
    gate.remove(1, RateFeedback::default(), at(1));
    assert_eq!(
        gate.admit(at(1)),
        [3],
        "one that is still wanted takes the place of one that failed"
    );
    gate.mark_response_started(3, at(2));
    assert_eq!(gate.admit(at(2)), [4]);

    enter(&mut gate, "a", 5..=7);
    assert_eq!(gate.admit(at(600)), [5], "the cache has forgotten it");
    assert_eq!(gate.next_deadline(at(600)), Some(at(620)));
    assert_eq!(gate.admit(at(620)), [6, 7], "a first request that stalls holds nobody for long");
}

#[test]
fn one_retry_after_pauses_everyone() {
    let mut gate = warm(100);
    enter(&mut gate, "a", [1]);
    gate.admit(at(0));
    gate.remove(1, RateFeedback { pause: Some(at(30)), ..THROTTLED }, at(1));
    enter(&mut gate, "b", 2..=4);
    assert_eq!((gate.admit(at(2)), gate.next_deadline(at(2))), (vec![], Some(at(31))));
    assert_eq!(gate.admit(at(31)), [2, 3, 4]);
}

#[test]
fn in_an_outage_one_request_at_a_time_tries_the_provider() {
    let failure = Failure::new(FailureKind::Passing, "away");
    let failed = RateFeedback::from_result(&Err(failure.clone()));
    let mut gate = warm(100);
    enter(&mut gate, "a", 1..=3);
    gate.admit(at(0));
    gate.remove(1, failed.with_outage(&failure, 2), at(0));
    assert!(!gate.is_in_outage(), "one request that fails may be at fault itself");
    gate.remove(2, failed, at(0));
    gate.remove(3, failed.with_outage(&failure, 2), at(0));

    enter(&mut gate, "a", 4..=7);
    assert!(gate.is_in_outage() && gate.admit(at(0)).is_empty());
    assert_eq!(gate.admit(at(1)), [4]);
    assert!(gate.admit(at(9)).is_empty(), "the probe is still under way");
    gate.remove(4, failed, at(10));
    assert_eq!(gate.next_deadline(at(10)), Some(at(11)));
    assert_eq!(gate.admit(at(11)), [5]);
    gate.remove(5, ANSWERED, at(12));
    assert_eq!(gate.admit(at(12)), [6, 7]);
}

#[test]
fn top_sessions_take_turns_however_many_agents_each_has() {
    let mut gate = warm(5);
    enter(&mut gate, "crowd", 100..200);
    enter(&mut gate, "lone", [1]);
    enter(&mut gate, "pair", [2, 3]);
    assert_eq!(gate.admit(at(0)), [100, 1, 2, 101, 3]);
}

/// Sends 5,000 requests, of a second each, to a server that takes `capacity(second)` at once. Gives
/// the seconds that it took, and the refusals after the first burst.
fn drain(capacity: impl Fn(u64) -> usize) -> (u64, usize) {
    let mut gate = warm(1000);
    let mut left = 5000;
    let mut refusals = 0;
    enter(&mut gate, "a", 0..5000);
    for second in 0.. {
        let mut taken = Vec::new();
        while let sent @ [_, ..] = &gate.admit(at(second))[..] {
            for &ticket in sent {
                if taken.len() < capacity(second) {
                    taken.push(ticket);
                } else {
                    gate.remove(ticket, THROTTLED, at(second));
                    enter(&mut gate, "a", [ticket]);
                    refusals += usize::from(second > 0);
                }
            }
        }
        left -= taken.len();
        taken.into_iter().for_each(|ticket| gate.remove(ticket, ANSWERED, at(second)));
        if left == 0 {
            return (second + 1, refusals);
        }
    }
    unreachable!()
}

#[test]
fn concurrency_settles_near_what_the_server_takes_and_grows_back() {
    for capacity in [1, 4, 20, 100] {
        let (seconds, refusals) = drain(|_| capacity);
        assert!(seconds as usize <= 5000 / capacity * 13 / 10, "{seconds} s at {capacity}");
        assert!(refusals <= 5000 / 8, "{refusals} refusals at {capacity}");
    }
    let (seconds, _) = drain(|second| if second < 10 { 2 } else { 1000 });
    assert!(seconds <= 35, "{seconds} s");
}
