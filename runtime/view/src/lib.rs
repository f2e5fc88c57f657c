//! A session's records folded into calls, jobs and notices.
