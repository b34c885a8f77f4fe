BEGIN TRANSACTION;
CREATE TABLE wf_corrections (
	pipeline TEXT NOT NULL, 
	step TEXT NOT NULL, 
	row_id TEXT NOT NULL, 
	time DOUBLE NOT NULL, 
	output TEXT NOT NULL, 
	PRIMARY KEY (pipeline, step, row_id)
);
INSERT INTO "wf_corrections" VALUES('main','label','cc11310c456c3690',1.79859862706740427015e+09,'{"team":"bug"}');
CREATE TABLE wf_formats (
	name TEXT NOT NULL, 
	version INTEGER NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "wf_formats" VALUES('corrections',1);
COMMIT;
