CREATE TABLE IF NOT EXISTS products (
	id      INTEGER PRIMARY KEY,
	name    TEXT    NOT NULL,
	cents   INTEGER NOT NULL,
	stock   INTEGER NOT NULL CHECK (stock >= 0),
	version INTEGER NOT NULL DEFAULT 0 -- raised by every change to the row
);

CREATE TABLE IF NOT EXISTS sales (
	id      INTEGER PRIMARY KEY,
	product INTEGER NOT NULL,
	units   INTEGER NOT NULL,
	cents   INTEGER NOT NULL
);

CREATE TABLE IF NOT EXISTS orders (
	id       TEXT    PRIMARY KEY,
	product  INTEGER NOT NULL,
	sale     INTEGER NOT NULL, -- zero outside a flash sale
	buyer    TEXT    NOT NULL,
	quantity INTEGER NOT NULL,
	cents    INTEGER NOT NULL,
	status   TEXT    NOT NULL,
	stored   INTEGER NOT NULL  -- in Unix milliseconds
);

CREATE INDEX IF NOT EXISTS orders_by_sale ON orders (sale, status, buyer);
CREATE INDEX IF NOT EXISTS orders_by_age ON orders (status, stored);
