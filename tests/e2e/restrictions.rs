//! A session keeps the restrictions that it was given.
