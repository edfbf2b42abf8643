// Package browser tests mqdebug's page in headless Chromium. It is a module of its own, so that the
// bus does not depend on a browser's driver.
//
//	go test ./mqdebug/internal/browser -screenshots /tmp/shots
package browser
