//! Writes a Delta table of `(id, part, v)` by the protocol, in the ways that Spark does and delta-rs does not.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use millpond::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use millpond::arrow::datatypes::{DataType, Field, Schema};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use roaring::RoaringTreemap;
use serde_json::{Value, json};
use uuid::Uuid;

pub(crate) type Row = (i64, Option<&'static str>, i64);

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Habits {
    pub(crate) has_feed: bool,
    pub(crate) uses_vectors: bool,
    pub(crate) is_partitioned: bool,
    pub(crate) omits_stats: bool,
    /// `name` or `id`.
    pub(crate) mapping: Option<&'static str>,
}

struct Live {
    action: Value,
    rows: Vec<Row>,
    deleted: RoaringTreemap,
}

impl Live {
    fn rows(&self) -> impl Iterator<Item = (u64, Row)> {
        (0..).zip(self.rows.iter().copied()).filter(|(at, _)| !self.deleted.contains(*at))
    }

    fn action(&self, kind: &str, changes_data: bool) -> Value {
        let mut action = self.action.clone();
        action["dataChange"] = changes_data.into();
        json!({kind: action})
    }
}

pub(crate) struct Spark {
    pub(crate) folder: PathBuf,
    habits: Habits,
    id: Uuid,
    version: u64,
    files: Vec<Live>,
}

impl Spark {
    pub(crate) fn create(folder: &Path, habits: Habits) -> Self {
        fs::remove_dir_all(folder).ok();
        let mut table = Self { folder: folder.to_owned(), habits, id: Uuid::new_v4(), version: 0, files: vec![] };
        table.commit(vec![Self::protocol(&[]), table.metadata("v")]);
        table
    }

    pub(crate) fn protocol(more: &[&str]) -> Value {
        let features = [&["deletionVectors", "columnMapping"], more].concat();
        json!({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features}})
    }

    /// With this name for the last column.
    pub(crate) fn metadata(&self, last: &str) -> Value {
        let field = |(number, (name, kind)): (usize, (&str, &str))| {
            let mapped = json!({"delta.columnMapping.id": number + 1, "delta.columnMapping.physicalName": self.physical(number)});
            json!({"name": name, "type": kind, "nullable": true, "metadata": self.habits.mapping.map_or(json!({}), |_| mapped)})
        };
        let fields = Vec::from_iter([("id", "long"), ("part", "string"), (last, "long")].into_iter().enumerate().map(field));
        json!({"metaData": {
            "id": self.id,
            "format": {"provider": "parquet", "options": {}},
            "schemaString": json!({"type": "struct", "fields": fields}).to_string(),
            "partitionColumns": if self.habits.is_partitioned { vec!["part"] } else { vec![] },
            "configuration": {"delta.columnMapping.mode": self.habits.mapping.unwrap_or("none"), "delta.columnMapping.maxColumnId": "3"},
        }})
    }

    /// Its metadata with this type for the last column, and with more columns after that, which no file has.
    pub(crate) fn retyped(&self, last: &str, more: &[(&str, Value)]) -> Value {
        let mut action = self.metadata("v");
        let mut schema: Value = serde_json::from_str(action["metaData"]["schemaString"].as_str().unwrap()).unwrap();
        schema["fields"][2]["type"] = last.into();
        let field = |(name, kind): &(&str, Value)| json!({"name": name, "type": kind, "nullable": true, "metadata": {}});
        schema["fields"].as_array_mut().unwrap().extend(more.iter().map(field));
        action["metaData"]["schemaString"] = schema.to_string().into();
        action
    }

    /// The actions of its last commit.
    pub(crate) fn last_commit(&self) -> Vec<Value> {
        fs::read_to_string(self.log_entry(self.version - 1)).unwrap().lines().map(|line| line.parse().unwrap()).collect()
    }

    /// Writes its last commit again, as `edit` leaves its actions.
    pub(crate) fn amend(&mut self, edit: impl FnOnce(&mut Vec<Value>)) {
        let mut actions = self.last_commit().split_off(1);
        edit(&mut actions);
        self.version -= 1;
        self.commit(actions);
    }

    /// Replaces its whole log with a version 2 checkpoint, whose sidecar has each file's statistics only as a struct.
    pub(crate) fn checkpoint(&self, protocol: Value) {
        let (log, version) = (self.folder.join("_delta_log"), self.version - 1);
        fs::remove_dir_all(&log).and_then(|()| fs::create_dir_all(log.join("_sidecars"))).unwrap();
        let [text, long] = [DataType::Utf8, DataType::Int64].map(|own| move |name: &str| Field::new(name, own.clone(), true));
        let bounds = |name| Field::new_struct(name, vec![long("id")], true);
        let add = vec![
            text("path"),
            Field::new_map("partitionValues", "key_value", text("key").with_nullable(false), text("value"), false, true),
            long("size"),
            long("modificationTime"),
            Field::new("dataChange", DataType::Boolean, true),
            Field::new_struct("stats_parsed", vec![long("numRecords"), bounds("minValues"), bounds("maxValues")], true),
        ];
        let mut actions = Vec::from_iter(self.files.iter().map(|file| file.action("add", false)));
        for add in actions.iter_mut().map(|action| &mut action["add"]) {
            add["stats_parsed"] = add["stats"].as_str().unwrap().parse().unwrap();
        }
        let schema = Arc::new(Schema::new(vec![Field::new_struct("add", add, true)]));
        let mut decoder = millpond::arrow::json::ReaderBuilder::new(schema.clone()).build_decoder().unwrap();
        decoder.serialize(&actions).unwrap();
        let sidecar = log.join(format!("_sidecars/{}.parquet", Uuid::new_v4()));
        let mut writer = ArrowWriter::try_new(File::create(&sidecar).unwrap(), schema, None).unwrap();
        writer.write(&decoder.flush().unwrap().unwrap()).and_then(|()| writer.close()).unwrap();
        let (name, size) = (sidecar.file_name().unwrap().to_str(), sidecar.metadata().unwrap().len());
        let actions = [
            json!({"checkpointMetadata": {"version": version}}),
            protocol,
            self.metadata("v"),
            json!({"sidecar": {"path": name, "sizeInBytes": size, "modificationTime": 0}}),
        ];
        let text = String::from_iter(actions.map(|action| format!("{action}\n")));
        fs::write(log.join(format!("{version:020}.checkpoint.{}.json", Uuid::new_v4())), text).unwrap();
    }

    fn physical(&self, column: usize) -> String {
        self.habits.mapping.map_or(["id", "part", "v"][column].to_owned(), |_| format!("col-{column}"))
    }

    pub(crate) fn commit(&mut self, actions: Vec<Value>) {
        let text: String = [json!({"commitInfo": {}})].iter().chain(&actions).map(|action| format!("{action}\n")).collect();
        fs::create_dir_all(self.folder.join("_delta_log")).and_then(|()| fs::write(self.log_entry(self.version), text)).unwrap();
        self.version += 1;
    }

    pub(crate) fn log_entry(&self, version: u64) -> PathBuf {
        self.folder.join(format!("_delta_log/{version:020}.json"))
    }

    pub(crate) fn rows(&self) -> Vec<Row> {
        self.files.iter().flat_map(|file| file.rows().map(|(_, row)| row)).collect()
    }

    /// A file for each partition, with no page index. A change file's rows are all of one kind.
    fn write(&self, rows: &[Row], kind: Option<&str>) -> Vec<Live> {
        let mut rows = rows.to_vec();
        rows.sort_by_key(|row| row.1.filter(|_| self.habits.is_partitioned));
        let write = |rows: &[Row]| {
            let numbers = |value: fn(&Row) -> i64| Arc::new(Int64Array::from_iter_values(rows.iter().map(value))) as ArrayRef;
            let mut columns = vec![(2, numbers(|row| row.2)), (0, numbers(|row| row.0))];
            columns.extend(
                (!self.habits.is_partitioned).then(|| (1, Arc::new(StringArray::from_iter(rows.iter().map(|row| row.1))) as _)),
            );
            let (mut fields, mut arrays) = (Vec::new(), Vec::new());
            for (column, array) in columns {
                let name = if self.habits.mapping == Some("id") { format!("c{column}") } else { self.physical(column) };
                let id = [("PARQUET:field_id".to_owned(), (column + 1).to_string())];
                fields.push(Field::new(name, array.data_type().clone(), true).with_metadata(id.into()));
                arrays.push(array);
            }
            if let Some(kind) = kind {
                arrays.push(Arc::new(StringArray::from(vec![kind; rows.len()])));
                fields.push(Field::new("_change_type", arrays[arrays.len() - 1].data_type().clone(), true));
            }
            let (batch, name) =
                (RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays).unwrap(), format!("{}.parquet", Uuid::new_v4()));
            fs::create_dir_all(self.folder.join("p=a%3A b")).unwrap();
            let path = self.folder.join("p=a%3A b").join(&name);
            let properties = WriterProperties::builder()
                .set_statistics_enabled(EnabledStatistics::Chunk)
                .set_max_row_group_row_count(Some(5000));
            let mut writer =
                ArrowWriter::try_new(File::create(&path).unwrap(), batch.schema(), Some(properties.build())).unwrap();
            writer.write(&batch).and_then(|()| writer.close()).unwrap();
            let (ids, id) = (rows.iter().map(|row| row.0), self.physical(0));
            let stats = json!({"numRecords": rows.len(), "minValues": {&id: ids.clone().min()}, "maxValues": {&id: ids.max()}});
            let action = json!({
                "path": format!("p=a%253A%20b/{name}"),
                "partitionValues": if self.habits.is_partitioned { json!({self.physical(1): rows[0].1}) } else { json!({}) },
                "size": path.metadata().unwrap().len(),
                "modificationTime": 0,
                "stats": (!self.habits.omits_stats).then(|| stats.to_string()),
            });
            Live { action, rows: rows.to_vec(), deleted: RoaringTreemap::new() }
        };
        rows.chunk_by(|a, b| a.1 == b.1 || !self.habits.is_partitioned).map(write).collect()
    }

    /// In the log itself at every other version, and else in a file under a prefix.
    fn vector(&self, rows: &RoaringTreemap) -> Value {
        let mut body = 1_681_511_377_u32.to_le_bytes().to_vec();
        rows.serialize_into(&mut body).unwrap();
        let mut vector = json!({"sizeInBytes": body.len(), "cardinality": rows.len(), "storageType": "i"});
        if self.version.is_multiple_of(2) {
            body.resize(body.len().next_multiple_of(4), 0);
            vector["pathOrInlineDv"] = z85::encode(body).into();
        } else {
            let (id, bytes) = (
                Uuid::new_v4(),
                [&[1][..], &(body.len() as u32).to_be_bytes(), &body, &crc32fast::hash(&body).to_be_bytes()].concat(),
            );
            fs::create_dir_all(self.folder.join("ab"))
                .and_then(|()| fs::write(self.folder.join(format!("ab/deletion_vector_{id}.bin")), bytes))
                .unwrap();
            (vector["storageType"], vector["offset"]) = ("u".into(), 1.into());
            vector["pathOrInlineDv"] = format!("ab{}", z85::encode(id.as_bytes())).into();
        }
        vector
    }

    /// One commit that deletes some rows and adds others.
    pub(crate) fn edit(&mut self, is_gone: impl Fn(&Row) -> bool, added: &[Row]) {
        let (mut actions, mut gone, mut kept, mut files) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for mut file in std::mem::take(&mut self.files) {
            let (lost, left): (Vec<_>, Vec<_>) = file.rows().partition(|(_, row)| is_gone(row));
            gone.extend(lost.iter().map(|(_, row)| *row));
            actions.extend((!lost.is_empty()).then(|| file.action("remove", true)));
            if lost.is_empty() {
                files.push(file);
            } else if self.habits.uses_vectors && !self.habits.omits_stats {
                file.deleted.extend(lost.iter().map(|(at, _)| *at));
                file.action["deletionVector"] = self.vector(&file.deleted);
                actions.push(file.action("add", true));
                files.push(file);
            } else {
                kept.extend(left.iter().map(|(_, row)| *row));
            }
        }
        let new = self.write(&[&kept, added].concat(), None);
        actions.extend(new.iter().map(|file| file.action("add", true)));
        if self.habits.has_feed && !gone.is_empty() {
            let feed = self.write(&gone, Some("update_preimage")).into_iter().chain(self.write(added, Some("insert")));
            actions.extend(feed.map(|file| file.action("cdc", false)));
        }
        self.files = files.into_iter().chain(new).collect();
        self.commit(actions);
    }

    /// Rewrites all the files: as an `OPTIMIZE` with the rows that they hold, or else as an overwrite.
    pub(crate) fn rewrite(&mut self, rows: Option<&[Row]>) {
        let new = self.write(rows.unwrap_or(&self.rows()), None);
        let mut actions = Vec::from_iter(self.files.iter().map(|file| file.action("remove", rows.is_some())));
        actions.extend(new.iter().map(|file| file.action("add", rows.is_some())));
        actions.extend(rows.map(|_| json!({"commitInfo": {"operationParameters": {"mode": "Overwrite"}}})));
        self.files = new;
        self.commit(actions);
    }

    pub(crate) fn vacuum(&self) {
        for entry in fs::read_dir(self.folder.join("p=a%3A b")).into_iter().flatten().map(Result::unwrap) {
            let name = entry.file_name().into_string().unwrap();
            if !self.files.iter().any(|file| file.action["path"].as_str().unwrap().ends_with(&name)) {
                fs::remove_file(entry.path()).unwrap();
            }
        }
    }
}
