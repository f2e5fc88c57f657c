//! Rules and hooks that were written for Claude Code.
