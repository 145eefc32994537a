//! Reads a list of contractions: a table with the columns `spec` and `sizes`, and optionally `id`,
//! `family` and `type`.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{Cursor, Read, SeekFrom};
use std::path::Path;

use crosskern_einsum::is_label;
use crosskern_harness::{Mode, Workload};
use crosskern_report::Tags;
use csv::{Position, ReaderBuilder, StringRecord};

use super::{LONGEST_NAME, MOST_WORKLOADS};
use crate::Failure;

const COLUMNS: [&str; 5] = ["id", "family", "type", "spec", "sizes"];
/// Another header for a column, and that column.
const ALIAS: (&str, &str) = ("dtype", "type");
const NEEDED: [&str; 2] = ["spec", "sizes"];
/// The one in force is the one under which some line is a header.
const DELIMITERS: [u8; 3] = *b"\t;,";
const LARGEST_MIB: u64 = 2;
/// The most columns or lines that one notice names.
const MOST_NAMED: usize = 8;

/// The contents of a list.
pub struct List {
    /// At least one.
    pub entries: Vec<Entry>,
    /// What was read in a way that the author may not have meant.
    pub notices: Vec<String>,
}

/// One row of a list.
pub struct Entry {
    pub line: usize,
    pub workload: Workload,
    pub tags: Tags,
}

pub fn read(path: &Path) -> Result<List, Failure> {
    parse(&text(path)?).map_err(|problem| Failure::Usage(format!("{}: {problem}", path.display())))
}

/// The text of a list or a suite file.
pub fn text(path: &Path) -> Result<String, Failure> {
    let (name, mut bytes) = (path.display(), Vec::new());
    let most = LARGEST_MIB << 20;
    let length = File::open(path).and_then(|file| file.take(most + 1).read_to_end(&mut bytes));
    match length {
        Ok(length) if length as u64 <= most => (crosskern_text::decode(&bytes).map(String::from))
            .map_err(|error| format!("{name}: {error}")),
        Ok(_) => Err(format!(
            "{name} passes the limit of {LARGEST_MIB} MiB for a suite file or a list; split it"
        )),
        Err(error) => Err(format!("cannot read {name}: {error}")),
    }
    .map_err(Failure::Usage)
}

pub fn parse(text: &str) -> Result<List, String> {
    let table = DELIMITERS.into_iter().find_map(|delimiter| {
        let is_header = |row: &StringRecord| NEEDED.iter().all(|it| column(row, it).is_some());
        let mut rows = rows(text, delimiter).skip_while(move |(_, row)| !is_header(row));
        Some((rows.next()?, rows))
    });
    let Some(((line, header), rows)) = table else {
        return Err("no line is a header with the columns `spec` and `sizes`, between tabs".into());
    };
    for name in COLUMNS {
        if let [first, second] =
            Vec::from_iter(header.iter().filter(|it| names(it, name)).take(2))[..]
        {
            return Err(format!(
                "line {line}: there are two columns for `{name}`, `{first}` and `{second}`"
            ));
        }
    }
    let columns = COLUMNS.map(|name| column(&header, name));
    let (mut numbered, mut disabled) = (Vec::new(), Vec::new());
    let rows = rows.filter(|(_, row)| *row != header);
    let rows = rows.filter(|(line, row)| match kind_of(row, columns) {
        Line::Row => true,
        Line::Comment => false,
        Line::Numbered => {
            numbered.push(format!("line {line}"));
            true
        }
        Line::Disabled => {
            disabled.push(format!("line {line}"));
            false
        }
    });
    // Counting comes first, since each row costs a search for its contraction's order.
    let rows: Vec<_> = rows.take(MOST_WORKLOADS + 1).collect();
    if let Some((line, _)) = rows.get(MOST_WORKLOADS) {
        return Err(format!(
            "line {line}: the list passes its limit of {MOST_WORKLOADS} workloads; split it"
        ));
    }
    let ignored = ignored_columns(&header, columns, &rows);
    let (mut entries, mut places) = (Vec::<Entry>::new(), HashMap::new());
    for (line, row) in rows {
        if row.iter().any(|cell| cell.contains('\n')) {
            return Err(format!(
                "line {line}: a quote is not closed; a cell cannot hold a line break"
            ));
        }
        let entry = entry(columns, header.len(), &row);
        let (workload, tags) = entry.map_err(|why| format!("line {line}: {why}"))?;
        if let Some(id) = &tags.id
            && let Some(old) = entries.get(*places.entry(id.clone()).or_insert(entries.len()))
            && old.workload != workload
        {
            return Err(format!(
                "line {line}: line {} already has the id `{id}`",
                old.line
            ));
        }
        entries.push(Entry {
            line,
            workload,
            tags,
        });
    }
    let known = format!(
        "the known columns are {}, so these are ignored",
        COLUMNS.join(", ")
    );
    let topics = [
        (known.as_str(), ignored),
        (
            "these are read as rows, since a digit follows the `#` (a space there makes a comment)",
            numbered,
        ),
        (
            "these look like rows but start with `#`, so they are left out as comments",
            disabled,
        ),
    ];
    let notices: Vec<_> = topics.into_iter().filter_map(notice).collect();
    if entries.is_empty() {
        let notices: String = notices.iter().map(|it| format!("; {it}")).collect();
        return Err(format!(
            "no contraction follows the header on line {line}{notices}"
        ));
    }
    Ok(List { entries, notices })
}

fn notice((topic, items): (&str, Vec<String>)) -> Option<String> {
    let named = items[..items.len().min(MOST_NAMED)].join(", ");
    match items.len() {
        0 => None,
        1..=MOST_NAMED => Some(format!("{topic}: {named}")),
        count => Some(format!("{topic}: {named} and {} more", count - MOST_NAMED)),
    }
}

/// The columns that are not read, though they have a name or a filled cell.
fn ignored_columns(
    header: &StringRecord,
    places: [Option<usize>; 5],
    rows: &[(usize, StringRecord)],
) -> Vec<String> {
    let cells = rows.iter().flat_map(|(_, row)| row.iter().enumerate());
    let filled: HashSet<_> = cells.filter(|it| !it.1.is_empty()).map(|it| it.0).collect();
    let unread = header
        .iter()
        .enumerate()
        .filter(|(at, _)| !places.contains(&Some(*at)));
    let describe = |(at, name): (usize, &str)| match name {
        "" => filled.contains(&at).then(|| format!("number {}", at + 1)),
        _ => Some(format!("`{name:.40}`")),
    };
    unread.filter_map(describe).collect()
}

/// What a line below the header is.
enum Line {
    Row,
    /// A row whose first cell is like `#1`.
    Numbered,
    Comment,
    /// A comment that would be a row without its `#`.
    Disabled,
}

fn kind_of(row: &StringRecord, [.., spec, sizes]: [Option<usize>; 5]) -> Line {
    let first = row.iter().enumerate().find(|(_, cell)| !cell.is_empty());
    // A table that was copied from Markdown may end in a fence.
    if row.len() == 1 && &row[0] == "```" {
        return Line::Comment;
    }
    let Some((at, rest)) = first.and_then(|(at, cell)| Some((at, cell.strip_prefix('#')?))) else {
        return Line::Row;
    };
    let cell = |place: Option<usize>| place.and_then(|at| row.get(at)).unwrap_or_default();
    if cell(spec).is_empty() || !cell(sizes).contains('=') {
        Line::Comment
    } else if at > 0 && Some(at) != spec {
        Line::Row
    } else if rest.starts_with(|it: char| it.is_ascii_digit()) {
        Line::Numbered
    } else {
        Line::Disabled
    }
}

/// The trimmed cells of each line that is not blank, with its number. A cell whose quote is not
/// closed ends in a line break.
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = (usize, StringRecord)> {
    let lines = text.lines().flat_map(|line| {
        line.split_terminator('\r')
            .chain(line.is_empty().then_some(""))
    });
    let mut builder = ReaderBuilder::new();
    builder
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true);
    // Each line is read alone, so that a stray quote swallows no other. A reader is slow to build.
    let (mut reader, mut row) = (
        builder.from_reader(Cursor::new(String::new())),
        StringRecord::new(),
    );
    let filled = (1..).zip(lines).filter(|(_, line)| !line.is_empty());
    filled.filter_map(move |(number, line)| {
        *reader.get_mut() = Cursor::new(format!("{line}\n"));
        reader.seek_raw(SeekFrom::Start(0), Position::new()).ok()?;
        reader.read_record(&mut row).ok()?.then_some(())?;
        let row: StringRecord = row.iter().map(trimmed).collect();
        (row.iter().any(|cell| !cell.is_empty())).then_some((number, row))
    })
}

fn trimmed(cell: &str) -> &str {
    cell.trim_matches(|c: char| c.is_whitespace() && c != '\n' && !is_label(c))
}

fn column(header: &StringRecord, name: &str) -> Option<usize> {
    header.iter().position(|cell| names(cell, name))
}

/// Whether a cell of the header names `column`.
fn names(cell: &str, column: &str) -> bool {
    let cell = cell.trim_start_matches('#').trim();
    cell.eq_ignore_ascii_case(column) || (cell.eq_ignore_ascii_case(ALIAS.0) && column == ALIAS.1)
}

/// The meaning of a row under a header of `width` columns, which has [`COLUMNS`] at `places`.
fn entry(
    places: [Option<usize>; 5],
    width: usize,
    row: &StringRecord,
) -> Result<(Workload, Tags), String> {
    let mut cells = row.iter().enumerate().filter(|(_, cell)| !cell.is_empty());
    let is_read = |at: usize| at >= width || places.contains(&Some(at));
    if (cells.clone()).any(|(at, cell)| is_read(at) && cell.len() > LONGEST_NAME) {
        return Err(format!("a cell passes the limit of {LONGEST_NAME} bytes"));
    }
    if let Some((_, extra)) = cells.find(|(at, _)| *at >= width) {
        return Err(format!(
            "`{extra}` lies beyond the header's {width} columns"
        ));
    }
    let cell = |place: Option<usize>| row.get(place?).filter(|cell| !cell.is_empty());
    let [id, family, mode, spec, sizes] = places.map(cell);
    let empty = |name: &str| format!("the column `{name}` is empty");
    let spec = spec.ok_or_else(|| empty("spec"))?;
    let sizes = sizes.ok_or_else(|| empty("sizes"))?;
    let mode = mode.unwrap_or("f32");
    let mode: Mode = (mode.parse()).map_err(|cure| format!("`{mode}` is no type; {cure}"))?;
    let name = format!("einsum/{mode}/{spec}/{sizes}");
    let tags = Tags {
        id: id.map(String::from),
        family: family.map(String::from),
        ..Tags::default()
    };
    Ok((name.parse().map_err(|error| format!("{error}"))?, tags))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_go_by_the_header_however_the_table_was_saved() {
        for text in [
            "\nid\tspec\tsizes\n\t\t\nt\tij->ji\tj=3,i=2",
            "A title\r\n\r\nSizes\tnote\t ID \tSpec\r\n\"j=3,i=2\"\tx\tt\tij->ji\t\r\n",
            "```tsv\nid\tspec\tsizes\n\nt\tij->ji\tj=3,i=2\n```\n",
            "# remark\rid;spec;sizes\r\rt;ij->ji;j=3,i=2\r",
            "id,spec,sizes\n# remark\nid,spec,sizes\nt,ij->ji,\"j=3,i=2\"\n",
        ] {
            let [entry] = &parse(text).unwrap().entries[..] else {
                panic!("{text:?}");
            };
            assert_eq!(entry.workload.to_string(), "einsum/f32/ij->ji/j=3,i=2");
            assert_eq!(
                (entry.line, entry.tags.id.as_deref()),
                (4, Some("t")),
                "{text:?}"
            );
        }
    }

    #[test]
    fn a_type_is_named_as_here_or_as_in_numpy() {
        for header in ["type", "dtype", "DType"] {
            for (cell, mode) in [
                ("f64", "f64"),
                ("Float64", "f64"),
                ("double", "f64"),
                ("np.float16", "f16"),
                ("torch.bfloat16", "bf16"),
                ("<f8", "f64"),
                ("", "f32"),
            ] {
                let list = parse(&format!("spec\tsizes\t{header}\ni\ti=2\t{cell}")).unwrap();
                assert_eq!(list.entries[0].workload.mode().name(), mode, "{cell}");
                assert_eq!(list.notices, [""; 0]);
            }
        }
    }

    #[test]
    fn nothing_that_looks_like_data_is_left_out_without_notice() {
        let text = "id\tfamily\tspec\tsizes\tprecision\t\t\n#1\t\ti\ti=1\n#2 is a remark\n\
                    # a\t\ti\ti=3\n\t#x\ti\ti=4\t\tx\n\t# a remark";
        let List { entries, notices } = parse(text).unwrap();
        assert_eq!(Vec::from_iter(entries.iter().map(|it| it.line)), [2, 5]);
        assert_eq!(entries[0].tags.id.as_deref(), Some("#1"));
        let ends = [
            "ignored: `precision`, number 6",
            "comment): line 2",
            "comments: line 4",
        ];
        assert_eq!(notices.len(), ends.len());
        for (notice, end) in notices.iter().zip(ends) {
            assert!(notice.ends_with(end), "{notice}");
        }
    }

    #[test]
    fn a_label_that_is_a_space_to_unicode_is_kept() {
        let list = parse("spec\tsizes\nÀ\u{3000}->\u{3000}\t\u{3000}=2,À=3").unwrap();
        let name = "einsum/f32/À\u{3000}->\u{3000}/\u{3000}=2,À=3";
        assert_eq!(list.entries[0].workload.to_string(), name);
    }

    #[test]
    fn an_id_is_decoded_rightly_or_not_at_all() {
        let read_id = |bytes: &[u8]| {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, bytes).unwrap();
            read(file.path()).map(|it| it.entries[0].tags.id.clone().unwrap())
        };
        let text = "\u{feff}id\tspec\tsizes\r\ncafé\ti\ti=1";
        let wide = |order: fn(u16) -> [u8; 2]| Vec::from_iter(text.encode_utf16().flat_map(order));
        for bytes in [text.into(), wide(u16::to_le_bytes), wide(u16::to_be_bytes)] {
            assert_eq!(read_id(&bytes).unwrap(), "café");
        }
        for end in ["\n", "\r\n", "\r"] {
            let windows_1252 = [b"id\tspec\tsizes", end.as_bytes(), b"caf\xe9\ti\ti=1"].concat();
            let message = read_id(&windows_1252).unwrap_err().to_string();
            let says = |part| message.contains(part);
            assert!(says(": line 2: ") && says("save it as UTF-8"), "{message}");
        }
    }

    #[test]
    fn a_fault_has_its_line() {
        for (text, cause) in [
            ("id\tspec\n", "`sizes`"),
            ("spec\tsizes\n\n", "no contraction"),
            ("spec\tsizes\tspec\n", "line 1: there are two"),
            ("spec\tsizes\ttype\tDType\n", "`type` and `DType`"),
            (
                "spec\tsizes\tdtype\ni\ti=1\tint64",
                "line 2: `int64` is no type",
            ),
            (
                "id\tspec\tsizes\n#a\ti\ti=1",
                "left out as comments: line 2",
            ),
            ("spec\tsizes\n\nij\n", "line 3: the column `sizes`"),
            ("spec\tsizes\nij\ti=2\n", "line 2: "),
            ("spec\tsizes\tnote\ni\ti=1\t\"a\nb\"\n", "line 2: a quote"),
            ("spec,sizes\nij,i=2,j=3\n", "line 2: `j=3`"),
            (
                "id\tspec\tsizes\na\ti\ti=1\na\ti\ti=2\n",
                "line 3: line 2 already",
            ),
        ] {
            let message = parse(text).err().unwrap();
            assert!(message.contains(cause), "{message}");
        }
    }
}
