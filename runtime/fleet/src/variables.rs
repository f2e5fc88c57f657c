//! Names the environment variables through which commands read a row's columns.

/// Turns a column's name into a valid part of a variable's name.
pub(crate) fn column_identifier(name: &str) -> String {
    name.trim().replace(|letter: char| !letter.is_alphanumeric(), "_")
}

/// Normalises a column's name, so that lookups ignore case and spacing.
pub(crate) fn column_key(name: &str) -> String {
    column_identifier(name).to_lowercase()
}
/// Lists the columns that `command` names as `$ROW_column` or `${ROW_column}`.
pub(crate) fn row_variables_in(command: &str) -> impl Iterator<Item = &str> {
    command.split('$').skip(1).filter_map(|rest| {
        let rest = rest.strip_prefix('{').unwrap_or(rest).strip_prefix("ROW_")?;
        let name =
            rest.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_').next()?;
        (!name.is_empty()).then_some(name)
    })
}

/// Whether `value` can be an environment variable. Linux allows 128 KiB for a name and its value.
pub(crate) fn fits_a_variable(value: &str) -> bool {
    value.len() <= 100_000 && !value.contains('\0')
}
