//! Instructions, agents and commands that were written for Claude Code.
