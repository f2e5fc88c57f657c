//! Scripts in worker processes, on whichever engines are compiled in.
