package sample

import "database/sql"

var (
	db    *sql.DB
	price int64
)
