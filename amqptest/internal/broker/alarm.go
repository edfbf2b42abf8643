package broker

import "time"

// Alarm calls a function, inside [Broker.Do], at a time that can be moved.
type Alarm struct {
	broker *Broker
	ring   func()
	timer  *time.Timer
	at     time.Time // zero when it is not set
}

// NewAlarm returns an alarm that is not set.
func (b *Broker) NewAlarm(ring func()) *Alarm { return &Alarm{broker: b, ring: ring} }

// RingBy makes the alarm ring no later than at.
func (a *Alarm) RingBy(at time.Time) {
	if !a.at.IsZero() && !a.at.After(at) {
		return
	}
	a.Stop()
	a.at = at
	a.timer = time.AfterFunc(time.Until(at), func() {
		a.broker.Do(func() {
			if a.at.Equal(at) { // or else it was moved or stopped while this call waited
				a.at = time.Time{}
				a.ring()
			}
		})
	})
}

// RingWithin makes the alarm ring no later than d from now.
func (a *Alarm) RingWithin(d time.Duration) { a.RingBy(time.Now().Add(d)) }

// Stop unsets the alarm.
func (a *Alarm) Stop() {
	if !a.at.IsZero() {
		a.timer.Stop()
		a.at = time.Time{}
	}
}
