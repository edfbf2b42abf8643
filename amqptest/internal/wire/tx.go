package wire

// TxSelect is tx.select.
type TxSelect struct{}

// TxSelectOk is tx.select-ok.
type TxSelectOk struct{}

// TxCommit is tx.commit.
type TxCommit struct{}

// TxCommitOk is tx.commit-ok.
type TxCommitOk struct{}

// TxRollback is tx.rollback.
type TxRollback struct{}

// TxRollbackOk is tx.rollback-ok.
type TxRollbackOk struct{}

var txMethods = class{90, map[uint16]Method{
	10: TxSelect{},
	11: TxSelectOk{},
	20: TxCommit{},
	21: TxCommitOk{},
	30: TxRollback{},
	31: TxRollbackOk{},
}}
