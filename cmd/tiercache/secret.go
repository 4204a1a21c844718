package main

import (
	"errors"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// parseURL is url.Parse, whose errors would quote the password. It also refuses a
// password that an unescaped '/', '?' or '#' has cut in two, since the halves
// would turn up in other errors as a port and a path.
func parseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err == nil {
		_, err = url.ParseQuery(u.RawQuery)
	}
	if err == nil {
		firstName, _, _ := strings.Cut(u.RawQuery, "=")
		if u.Fragment == "" && (u.Host == "" || !strings.Contains(u.Path+firstName, "@")) {
			return u, nil
		}
	}
	return nil, errors.New("it is malformed; in a password, percent-encode characters such as / ? # % & + and space")
}

// passwords match the part of a URL or a DSN that holds one, and give its disguise.
var passwords = map[string]*regexp.Regexp{
	":***@":        regexp.MustCompile(`(?s):.+@`),
	"password=***": regexp.MustCompile(`(?i)password=('[^']*'|[^& ]+)`),
}

// redact hides the passwords of the given arguments in a message. Errors quote a
// URL that was put in the wrong place, as an unknown command or a missing file.
func redact(message string, given []string) string {
	for _, arg := range given {
		for disguise, pattern := range passwords {
			for _, secret := range pattern.FindAllString(arg, -1) {
				quoted := strconv.Quote(secret)
				message = strings.NewReplacer(secret, disguise, quoted[1:len(quoted)-1], disguise).Replace(message)
			}
		}
	}
	return message
}
