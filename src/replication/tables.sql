-- Describes each table in $1, a JSON list of schemas and names, and its place in the publication $2. A missing table is null.
-- It takes no lock on them, and within a snapshot gives them as they were then.
SELECT json_agg((
    SELECT json_build_object(
        'oid', c.oid::int8,
        'quoted', format('%I.%I', n.nspname, c.relname),
        'may_enter', has_schema_privilege(n.oid, 'USAGE'),
        'may_read', has_table_privilege(c.oid, 'SELECT'),
        'is_owned', pg_has_role(c.relowner, 'USAGE'),
        'is_masked', row_security_active(c.oid),
        'membership', r.oid || '/' || p.xmin,
        'is_filtered', coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NOT NULL,
        'parts', (
            SELECT json_agg(json_build_object(
                'oid', t.oid::int8,
                'quoted', t.oid::regclass::text,
                'kind', t.relkind,
                'is_logged', t.relpersistence = 'p',
                'file', t.relfilenode::int8,
                'link', (SELECT string_agg(xmin::text, '') FROM pg_inherits WHERE inhrelid = t.oid AND t.oid <> c.oid),
                'is_full', t.relreplident = 'f',
                'key', (
                    SELECT json_agg(a.attname ORDER BY k.place)
                    FROM pg_index i, unnest(i.indkey::int2[]) WITH ORDINALITY k (number, place), pg_attribute a
                    WHERE i.indrelid = t.oid AND i.indimmediate AND i.indisvalid AND k.place <= i.indnkeyatts
                        AND (a.attrelid, a.attnum) = (t.oid, k.number)
                        AND CASE t.relreplident WHEN 'n' THEN false WHEN 'i' THEN i.indisreplident ELSE i.indisprimary END
                        AND (i.indisprimary OR t.relkind <> 'p')
                )
            ) ORDER BY t.oid <> c.oid, t.oid)
            FROM pg_class t
            WHERE t.oid = ANY (ARRAY(
                WITH RECURSIVE tree (oid) AS (
                    SELECT c.oid
                    UNION ALL
                    SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid WHERE c.relkind = 'p'
                )
                SELECT oid FROM tree
            ))
        ),
        'types', (
            -- Every type within those of its columns, and then each label and attribute that those have.
            WITH RECURSIVE used (oid) AS (
                SELECT atttypid FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0
                UNION
                SELECT unnest((
                    SELECT ARRAY[typbasetype, typelem]
                        || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0)
                        || ARRAY(SELECT rngsubtype FROM pg_range WHERE rngtypid = y.oid)
                    FROM pg_type y WHERE y.oid = used.oid
                )) FROM used
            )
            SELECT coalesce(hashtextextended(string_agg(version, ' ' ORDER BY version), 0), 0) FROM used, unnest(
                ARRAY(SELECT e.oid || '/' || e.xmin FROM pg_enum e WHERE enumtypid = used.oid)
                || ARRAY(SELECT attnum || '/' || xmin FROM pg_attribute WHERE attrelid = (SELECT typrelid FROM pg_type WHERE oid = used.oid))
            ) version
        ),
        'columns', (
            SELECT coalesce(json_agg(json_build_object(
                'name', a.attname,
                'number', a.attnum,
                'type_id', a.atttypid::int8,
                'modifier', a.atttypmod,
                'version', a.xmin::text,
                'is_generated', a.attgenerated <> '',
                'base', base.oid::int8,
                'base_modifier', base.modifier,
                'depth', base.depth,
                'has_commas', (SELECT typdelim = ',' FROM pg_type WHERE oid = base.oid)
            ) ORDER BY a.attnum), '[]')
            FROM pg_attribute a, LATERAL (
                -- From a domain to its base, and from an array to its items.
                WITH RECURSIVE walk (oid, modifier, depth, steps) AS (
                    SELECT a.atttypid, a.atttypmod, 0, 0
                    UNION ALL
                    SELECT CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
                        CASE typtype WHEN 'd' THEN typtypmod ELSE modifier END, depth + (typtype <> 'd')::int, steps + 1
                    FROM walk, LATERAL (SELECT * FROM pg_type WHERE oid = walk.oid LIMIT 1) y
                    WHERE typtype = 'd' OR typinput = 'array_in'::regproc
                )
                SELECT * FROM walk ORDER BY steps DESC LIMIT 1
            ) base
            WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
        )
    )
    FROM pg_class c
    JOIN pg_namespace n ON n.oid = c.relnamespace
    LEFT JOIN pg_publication p ON p.pubname = $2
    LEFT JOIN pg_publication_rel r ON (r.prpubid, r.prrelid) = (p.oid, c.oid)
    WHERE (n.nspname, c.relname) = ((wanted.name ->> 0)::name, (wanted.name ->> 1)::name)
) ORDER BY wanted.place)
FROM json_array_elements($1) WITH ORDINALITY wanted (name, place)
