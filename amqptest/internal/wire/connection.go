package wire

// Limits are what the two sides of a connection negotiate.
type Limits struct {
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16 // seconds
}

// ConnectionStart is connection.start.
type ConnectionStart struct {
	VersionMajor, VersionMinor uint8
	ServerProperties           Table
	Mechanisms, Locales        []byte
}

// ConnectionStartOk is connection.start-ok.
type ConnectionStartOk struct {
	ClientProperties Table
	Mechanism        string
	Response         []byte
	Locale           string
}

// ConnectionTune is connection.tune.
type ConnectionTune struct{ Limits }

// ConnectionTuneOk is connection.tune-ok.
type ConnectionTuneOk struct{ Limits }

// ConnectionOpen is connection.open.
type ConnectionOpen struct {
	VirtualHost string
	Reserved1   string
	Reserved2   bool
}

// ConnectionOpenOk is connection.open-ok.
type ConnectionOpenOk struct{ Reserved string }

// ConnectionClose is connection.close.
type ConnectionClose struct{ Reason }

// ConnectionCloseOk is connection.close-ok.
type ConnectionCloseOk struct{}

// ConnectionBlocked is connection.blocked.
type ConnectionBlocked struct{ Reason string }

// ConnectionUnblocked is connection.unblocked.
type ConnectionUnblocked struct{}

// ConnectionUpdateSecret is connection.update-secret.
type ConnectionUpdateSecret struct {
	Secret []byte
	Reason string
}

// ConnectionUpdateSecretOk is connection.update-secret-ok.
type ConnectionUpdateSecretOk struct{}

var connectionMethods = class{10, map[uint16]Method{
	10: ConnectionStart{},
	11: ConnectionStartOk{},
	30: ConnectionTune{},
	31: ConnectionTuneOk{},
	40: ConnectionOpen{},
	41: ConnectionOpenOk{},
	50: ConnectionClose{},
	51: ConnectionCloseOk{},
	60: ConnectionBlocked{},
	61: ConnectionUnblocked{},
	70: ConnectionUpdateSecret{},
	71: ConnectionUpdateSecretOk{},
}}
