//! Verdicts on simulated trials, whose true effect is known.

use fastrand::Rng;
use troupe_actors::SessionId;

use super::*;
use crate::trials::TrialSpec;

/// Maps a task and its chance of passing to the second variant's chance and cost factor.
type TrueEffect = fn(usize, f64) -> (f64, f64);

const NO_EFFECT: TrueEffect = |_, chance| (chance, 1.0);

/// Eight tasks of mixed difficulty and cost, five times each, as a default experiment has them.
fn simulate(random: &mut Rng, effect: TrueEffect) -> Vec<Trial> {
    let model = "any/model".parse().unwrap();
    let session = SessionId::random();
    let slot = TrialSpec { task: String::new(), model, variant: String::new(), number: 0 };
    let mut trials = Vec::new();
    for task in 0..8 {
        let chance = if task < 4 { 1.0 } else { random.f64() };
        let usual_cost = random.f64() + 0.1;
        let changed = effect(task, chance);
        for number in 0..5 {
            for (variant, (chance, factor)) in [("a", (chance, 1.0)), ("b", changed)] {
                let slot = TrialSpec {
                    task: task.to_string(),
                    variant: variant.into(),
                    number,
                    ..slot.clone()
                };
                let grade = if random.f64() < chance { Grade::Passed } else { Grade::Failed };
                // A trial that fails gives up early.
                let share = if grade == Grade::Passed { 0.75 + random.f64() / 2.0 } else { 0.1 };
                let trial = Trial::new(slot, session.clone(), grade, String::new());
                trials.push(Trial { cost_usd: Some(usual_cost * factor * share), ..trial });
            }
        }
    }
    trials
}

/// How many of `runs` experiments come out better, and worse.
fn count_verdicts(runs: usize, metric: Metric, families: &[TrueEffect]) -> [usize; 2] {
    let mut random = Rng::with_seed(7);
    let all = Vec::from_iter((0..runs).map(|_| {
        let trials = Vec::from_iter(families.iter().map(|effect| simulate(&mut random, *effect)));
        let pairs = trials
            .iter()
            .enumerate()
            .map(|(index, family)| (index.to_string(), Pairs::new(family.iter(), ["a", "b"])));
        judge(&pairs.collect(), metric, ALPHA).0
    }));
    [Verdict::Better, Verdict::Worse]
        .map(|verdict| all.iter().filter(|found| **found == verdict).count())
}

#[test]
fn a_variant_that_changes_nothing_is_called_different_at_most_one_time_in_twenty() {
    for metric in [Metric::PassRate, Metric::Cost] {
        for families in [&[NO_EFFECT][..], &[NO_EFFECT; 3]] {
            let [better, worse] = count_verdicts(500, metric, families);
            println!("{metric:?}, {} families: {better} better, {worse} worse", families.len());
            assert!(better + worse <= 25);
        }
    }
}

#[test]
fn true_gains_are_found() {
    let cheaper: TrueEffect = |_, chance| (chance, 0.7);
    let abler: TrueEffect = |_, _| (1.0, 1.0);
    assert!(count_verdicts(100, Metric::Cost, &[cheaper])[0] >= 80);
    assert!(count_verdicts(100, Metric::PassRate, &[abler])[0] >= 80);
}

#[test]
fn help_for_one_family_and_harm_to_another_is_not_better() {
    let [better, worse] = count_verdicts(
        100,
        Metric::Cost,
        &[|_, chance| (chance, 0.7), |_, chance| (chance * 0.4, 0.7)],
    );
    assert!(better == 0 && worse >= 90, "{better} better, {worse} worse");
}

#[test]
fn giving_up_early_is_no_saving() {
    assert_eq!(count_verdicts(100, Metric::Cost, &[|_, chance| (chance * 0.6, 1.0)])[0], 0);
}

#[test]
fn a_gain_on_one_task_alone_is_not_enough() {
    let mut trials = simulate(&mut Rng::with_seed(1), NO_EFFECT);
    for trial in &mut trials {
        trial.grade = Grade::Passed;
    }
    let first_task = Vec::from_iter(trials.iter().filter(|trial| trial.slot.task == "0").cloned());
    for (round, mut trial) in
        (1..5).flat_map(|round| first_task.iter().map(move |trial| (round, trial.clone())))
    {
        trial.slot.number += round * 5;
        trial.grade = if trial.slot.variant == "a" { Grade::Failed } else { Grade::Passed };
        trials.push(trial);
    }
    let families = BTreeMap::from([(String::new(), Pairs::new(trials.iter(), ["a", "b"]))]);
    let (verdict, effects) = judge(&families, Metric::PassRate, ALPHA);
    assert!(effects[0].contrasts[0].p_value < 0.001);
    assert_eq!(verdict, Verdict::NotEnoughEvidence);
}
