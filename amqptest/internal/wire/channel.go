package wire

// ChannelOpen is channel.open.
type ChannelOpen struct{ Reserved string }

// ChannelOpenOk is channel.open-ok.
type ChannelOpenOk struct{ Reserved []byte }

// ChannelFlow is channel.flow.
type ChannelFlow struct{ Active bool }

// ChannelFlowOk is channel.flow-ok.
type ChannelFlowOk struct{ Active bool }

// ChannelClose is channel.close.
type ChannelClose struct{ Reason }

// ChannelCloseOk is channel.close-ok.
type ChannelCloseOk struct{}

var channelMethods = class{20, map[uint16]Method{
	10: ChannelOpen{},
	11: ChannelOpenOk{},
	20: ChannelFlow{},
	21: ChannelFlowOk{},
	40: ChannelClose{},
	41: ChannelCloseOk{},
}}
