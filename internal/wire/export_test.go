package wire

// UnmarshalJSONByTokens is UnmarshalJSON as it is for a body that encoding/json cannot take whole.
func UnmarshalJSONByTokens(data []byte, into any) error {
	v, t, err := jsonFormat.target(into)
	if err != nil {
		return err
	}
	return jsonFormat.decode(data, v, t)
}
