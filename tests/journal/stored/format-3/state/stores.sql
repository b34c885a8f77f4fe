BEGIN TRANSACTION;
CREATE TABLE wf_formats (
	name TEXT NOT NULL, 
	version INTEGER NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "wf_formats" VALUES('store database',1);
CREATE TABLE wf_store_receipts (
	run_id TEXT NOT NULL, 
	token TEXT NOT NULL, 
	result BLOB NOT NULL, 
	PRIMARY KEY (run_id, token)
);
INSERT INTO "wf_store_receipts" VALUES('cc2d4b52-5646-4d4e-a8bd-d1b84bfa4da4','cc2d4b52-5646-4d4e-a8bd-d1b84bfa4da4:keep:None:9540bc219f7480bbd18f0770e7b691cb:0',X'78018BAE56CA4C51B25232303057D2512A49AD280172423252159213D30EAF5448CE482C4A4F4D51C84D552829CF4C4E05AB49CC05AA49CACCC9C9CC4B57AAD5819B608130C1273F3D33AF5821B12855212D3113AC10643A44672950572C0019A92682');
CREATE TABLE wf_store_records (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	store TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	key_field TEXT NOT NULL, 
	embedded_by TEXT, 
	record TEXT NOT NULL, 
	words TEXT NOT NULL, 
	vector BLOB, 
	UNIQUE (store, "key")
);
INSERT INTO "wf_store_records" VALUES(1,'teams','007','id',NULL,'{"id":"007","text":"The café charged me twice","team":"billing"}','007 the cafe charged me twice billing',NULL);
INSERT INTO "wf_store_records" VALUES(2,'teams','008','id',NULL,'{"id":"008","text":"Logins are failing","team":"bug"}','008 logins are failing bug',NULL);
PRAGMA writable_schema=ON;
INSERT INTO sqlite_master(type,name,tbl_name,rootpage,sql)VALUES('table','wf_store_words','wf_store_words',0,'CREATE VIRTUAL TABLE wf_store_words USING fts5(
            words, content=wf_store_records, content_rowid=id, tokenize="porter ascii")');
CREATE TABLE 'wf_store_words_config'(k PRIMARY KEY, v) WITHOUT ROWID;
INSERT INTO "wf_store_words_config" VALUES('version',4);
CREATE TABLE 'wf_store_words_data'(id INTEGER PRIMARY KEY, block BLOB);
INSERT INTO "wf_store_words_data" VALUES(1,X'020C');
INSERT INTO "wf_store_words_data" VALUES(10,X'000000000102020002010101020101');
INSERT INTO "wf_store_words_data" VALUES(137438953473,X'0000003F0430303037010202010462696C6C01020801046361666501020402046861726701020501026D65010206010374686501020302047769636501020704080909090708');
INSERT INTO "wf_store_words_data" VALUES(274877906945,X'0000002E043030303802020201026172020204010362756702020601046661696C02020501056C6F67696E0202030408070809');
CREATE TABLE 'wf_store_words_docsize'(id INTEGER PRIMARY KEY, sz BLOB);
INSERT INTO "wf_store_words_docsize" VALUES(1,X'07');
INSERT INTO "wf_store_words_docsize" VALUES(2,X'05');
CREATE TABLE 'wf_store_words_idx'(segid, term, pgno, PRIMARY KEY(segid, term)) WITHOUT ROWID;
INSERT INTO "wf_store_words_idx" VALUES(1,X'',2);
INSERT INTO "wf_store_words_idx" VALUES(2,X'',2);
CREATE INDEX wf_store_records_embedded ON wf_store_records (store, embedded_by);
CREATE TRIGGER wf_store_words_insert AFTER INSERT ON wf_store_records BEGIN
            INSERT INTO wf_store_words(rowid, words) VALUES (new.id, new.words); END;
CREATE TRIGGER wf_store_words_delete AFTER DELETE ON wf_store_records BEGIN
            INSERT INTO wf_store_words(wf_store_words, rowid, words) VALUES ('delete', old.id, old.words); END;
PRAGMA writable_schema=OFF;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('wf_store_records',2);
COMMIT;
