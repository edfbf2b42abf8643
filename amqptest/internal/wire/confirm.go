package wire

// ConfirmSelect is confirm.select.
type ConfirmSelect struct{ NoWait bool }

// ConfirmSelectOk is confirm.select-ok.
type ConfirmSelectOk struct{}

var confirmMethods = class{85, map[uint16]Method{
	10: ConfirmSelect{},
	11: ConfirmSelectOk{},
}}
