mod against_bash;
mod verdicts;
