-- Times are ISO 8601 to the second, and end in Z or in an offset such as +02:00.
CREATE TABLE customers (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, email TEXT, phone TEXT, created_at TEXT NOT NULL,
    referred_by INTEGER REFERENCES customers ON DELETE SET NULL
);
CREATE TABLE orders (
    id INTEGER PRIMARY KEY, customer_id INTEGER NOT NULL REFERENCES customers ON DELETE CASCADE,
    cents INTEGER NOT NULL
);
CREATE TABLE subscriptions (
    customer_id INTEGER NOT NULL REFERENCES customers ON DELETE CASCADE, list TEXT NOT NULL,
    subscribed INTEGER NOT NULL, changed_at TEXT NOT NULL, PRIMARY KEY (customer_id, list)
);
-- A note is about the row subject_id of a 'customer' or an 'order'.
CREATE TABLE notes (
    id INTEGER PRIMARY KEY, subject TEXT NOT NULL, subject_id INTEGER NOT NULL, body TEXT NOT NULL
);
CREATE TABLE merged_customers (
    old_id INTEGER PRIMARY KEY, new_id INTEGER NOT NULL REFERENCES customers
);
