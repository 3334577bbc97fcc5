-- Each call once, with the columns of the row that counts it. `chosen_calls` and `chosen_verdicts` are given.
SELECT v.*, c.* EXCLUDE (call_strand, call_dialect)
FROM chosen_calls c JOIN chosen_verdicts v USING (call_strand, call_dialect)
WHERE NOT v.shared AND c.began_at BETWEEN v.first_call_at AND v.last_call_at
UNION ALL
SELECT v.*, c.* EXCLUDE (call_strand, call_dialect)
FROM chosen_calls c JOIN chosen_verdicts v USING (call_strand, call_dialect)
    SEMI JOIN origins o ON o.id = c.origin AND o.session_id IS NOT DISTINCT FROM v.session_id
WHERE v.shared AND c.began_at BETWEEN v.first_call_at AND v.last_call_at
